# SPDX-License-Identifier: GPL-2.0
"""The test runner counts everything but a clean pass as a failure."""

import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[1] / "suites"))

import pytests
from cargo import cargo_results
from job import Context, Job, Result
from kunit import ktap_results
from main import run_all

PASSING = "def test_one(): assert True\n"


def verdicts(results):
    return [result.passed for result in results]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        pytest.param(PASSING, [True], id="pass"),
        pytest.param(PASSING + "def test_two(): assert False", [True, False], id="failure"),
        pytest.param("import pytest\ndef test_one(): pytest.skip()", [False], id="skip"),
        pytest.param("", [False, False], id="empty"),
        pytest.param(PASSING + "def test_two(): __import__('os')._exit(0)", [False], id="death"),
    ],
)
def test_pytest_outcomes(tmp_path, source, expected):
    file = tmp_path / "test_sample.py"
    file.write_text(source)
    assert verdicts(pytests.on_host(file, Context("sample", tmp_path))) == expected


def test_kernel_report_fails_a_guest_whose_tests_passed(tmp_path):
    report = tmp_path / "junit.xml"
    report.write_text('<testsuite><testcase classname="test_sample" name="test_one"/></testsuite>')
    assert verdicts(pytests.junit_results(125, report, [Path("test_sample.py")])) == [True, False]


def test_cargo_outcomes():
    output = "test a ... ok\ntest b ... FAILED\ntest c ... ignored, slow\n"
    assert verdicts(cargo_results(101, output)) == [True, False, False]
    assert verdicts(cargo_results(101, "test a ... ok\n")) == [True, False]


@pytest.mark.parametrize(
    ("plan", "cases", "passes"),
    [
        pytest.param(1, ["ok 1 one"], True, id="pass"),
        pytest.param(2, ["ok 1 one", "not ok 2 two"], False, id="failure"),
        pytest.param(2, ["ok 1 one", "ok 2 two # SKIP"], False, id="skip"),
        pytest.param(2, ["ok 1 one"], False, id="missing"),
        pytest.param(0, [], False, id="empty"),
    ],
)
def test_kunit_outcomes(tmp_path, plan, cases, passes):
    suite = ["KTAP version 1", "# Subtest: sample", f"1..{plan}", *cases]
    lines = ["KTAP version 1", "1..1", *(f"    {line}" for line in suite), "ok 1 sample", ""]
    ktap = tmp_path / "sample.ktap"
    ktap.write_text("\n".join(lines))
    found = verdicts(ktap_results(Context("sample", tmp_path), ktap))
    assert found and all(found) == passes


def test_empty_and_crashing_jobs_fail_the_run(capsys):
    passing = Job("passing", lambda _: [Result("one", True)])
    assert run_all([passing]) == 0
    assert run_all([passing, Job("empty", lambda _: []), Job("crashing", lambda _: 1 / 0)]) == 1
    assert capsys.readouterr().out.splitlines()[-1] == "1 passed, 2 failed"
