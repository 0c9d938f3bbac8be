# SPDX-License-Identifier: GPL-2.0
"""The kunit suite: runs the module's KUnit suites and has the kernel's own tool read them."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from job import Context, Result, ask

RUN_KUNIT = ("python3", "qemu/tests/run_kunit.py", "/mnt")


def cases(group: dict[str, Any], prefix: str) -> Iterator[Result]:
    for case in group["test_cases"]:
        yield Result(prefix + case["name"], case["status"] == "PASS")
    for subgroup in group["sub_groups"]:
        yield from cases(subgroup, f"{prefix}{subgroup['name']}.")


def ktap_results(context: Context, ktap: Path) -> Iterator[Result]:
    parser = Path(ask("scripts/kernel", "source"), "tools/testing/kunit/kunit.py")
    report = ktap.with_suffix(".json")
    status, _ = context.run("python3", "-B", parser, "parse", ktap, f"--json={report}")
    top = json.loads(report.read_text())
    results = list(cases(top, ""))
    yield from results
    # A suite without cases is parsed as a case, and not as a group.
    if (status != 0 or not top["sub_groups"]) and all(result.passed for result in results):
        yield Result(f"{ktap.stem} is empty, or failed outside its cases", False)


def kunit(provider: str, context: Context) -> Iterator[Result]:
    yield from all_results(context, context.run_in_guest(provider, *RUN_KUNIT))


def stress(context: Context) -> Iterator[Result]:
    """A million posts, which would take hours under the debug kernel's checks."""
    options = ("--kernel", "perf", "--timeout", "3600", "--share", context.scratch)
    status, _ = context.run("qemu/run", *options, "--", *RUN_KUNIT, "--crowd=1000000")
    yield from all_results(context, status)


def all_results(context: Context, status: int) -> Iterator[Result]:
    for ktap in sorted(context.scratch.glob("*.ktap")):
        yield from ktap_results(context, ktap)
    if status != 0:
        yield Result(f"the guest ended with status {status}", False)
