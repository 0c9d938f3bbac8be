# SPDX-License-Identifier: GPL-2.0
"""The host suite: the tests of the Cargo workspace."""

import re
from collections.abc import Iterator

from job import Context, Result

VERDICT = re.compile(r"^test (.+?) \.\.\. (\w+)", re.MULTILINE)


def cargo_results(status: int, output: str) -> Iterator[Result]:
    results = [Result(name, verdict == "ok") for name, verdict in VERDICT.findall(output)]
    yield from results
    if status != 0 and all(result.passed for result in results):
        yield Result(f"cargo ended with status {status}", False)


def cargo_test(context: Context) -> Iterator[Result]:
    options = ("--workspace", "--release", "--locked", "--no-fail-fast")
    yield from cargo_results(*context.run("cargo", "test", *options))
