# SPDX-License-Identifier: GPL-2.0
"""The suites written for pytest: test_NAME.py is the suite NAME."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from job import CHECKOUT, Context, Result

PYTEST = (
    "python3",
    "-B",
    "-m",
    "pytest",
    "--verbose",
    "--no-header",
    "--tb=short",
    "--durations=12",
)
TESTS_FAILED = 1


def suites_in(directory: str) -> dict[str, Path]:
    files = sorted((CHECKOUT / directory).glob("test_*.py"))
    return {file.stem.removeprefix("test_"): file for file in files}


def junit_results(status: int, report: Path, files: list[Path]) -> Iterator[Result]:
    if not report.exists():
        yield Result(f"ended with status {status} before pytest finished", False)
        return
    # A test that fails and then fails its teardown is listed twice.
    passed: dict[str, bool] = {}
    for case in ElementTree.parse(report).iter("testcase"):
        name = f"{case.attrib['classname'].rpartition('.')[2]}::{case.attrib['name']}"
        clean = not any(child.tag in ("failure", "error", "skipped") for child in case)
        passed[name] = passed.get(name, True) and clean
    yield from (Result(*entry) for entry in passed.items())

    for file in files:
        if not any(name.startswith(f"{file.stem}::") for name in passed):
            yield Result(f"{file.name} ran no tests", False)
    if status != 0 and (status != TESTS_FAILED or all(passed.values())):
        yield Result(f"ended with status {status}", False)


def on_host(file: Path, context: Context) -> Iterator[Result]:
    report = context.scratch / "junit.xml"
    status, _ = context.run(*PYTEST, f"--junitxml={report}", file)
    yield from junit_results(status, report, [file])


def in_guest(provider: str, files: list[Path], context: Context) -> Iterator[Result]:
    # Compiling is far quicker here than in a guest, which does it itself if this fails.
    context.run("python3", "-B", "qemu/tests/peer/library.py")
    selection = [] if provider == "rxe" else ["-m", "not rxe_only"]
    status = context.run_in_guest(
        provider, *PYTEST, "--junitxml=/mnt/junit.xml", *selection, *files
    )
    yield from junit_results(status, context.scratch / "junit.xml", files)
