# SPDX-License-Identifier: GPL-2.0
"""What sets the production module apart from the test build."""

import subprocess


def sections(*environment):
    build = ["env", *environment, "scripts/build-module", "debug"]
    module = subprocess.check_output(build, text=True).strip()
    return subprocess.check_output(["readelf", "--wide", "--sections", module], text=True).split()


def test_only_the_test_build_contains_kunit_suites():
    assert ".kunit_test_suites" in sections("SLUICE_TEST=1")
    assert ".kunit_test_suites" not in sections("--unset=SLUICE_TEST")


def test_make_run_works_with_the_production_module():
    output = subprocess.check_output(["env", "--unset=SLUICE_TEST", "make", "run"], text=True)
    print(output)
    assert "the hashes match" in output
    assert ["bytes_received", str(64 << 20)] in [line.split() for line in output.splitlines()]
