# SPDX-License-Identifier: GPL-2.0
"""Runs the named suites, or all of them, and counts their results."""

import argparse
import os
import signal
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytests
from cargo import cargo_test
from job import PROVIDERS, Context, Job, Result
from kunit import kunit, stress
from lint import lint
from mutations import mutations

# The guest suites that are asked for share one boot for each provider.
GUEST_SUITES = pytests.suites_in("qemu/tests")
OTHER_SUITES = {
    "kunit": [Job(f"kunit {provider}", partial(kunit, provider)) for provider in PROVIDERS],
    "lint": [Job("lint", lint)],
    "host": [Job("host", cargo_test)],
    **{
        name: [Job(name, partial(pytests.on_host, file))]
        for name, file in pytests.suites_in("qemu/host-tests").items()
    },
}


# These run only when named.
SLOW_SUITES = {"mutations": [Job("mutations", mutations)], "stress": [Job("stress", stress)]}


def plan(suites: list[str]) -> list[Job]:
    """The jobs of those suites, the longest first."""
    files = [file for name, file in GUEST_SUITES.items() if name in suites or "guest" in suites]
    jobs = [
        Job(f"guest {provider}", partial(pytests.in_guest, provider, files))
        for provider in (PROVIDERS if files else ())
    ]
    others = SLOW_SUITES | OTHER_SUITES
    return jobs + [job for name in others if name in suites for job in others[name]]


def run(job: Job) -> list[Result]:
    started = time.monotonic()
    results: list[Result] = []
    with tempfile.TemporaryDirectory() as scratch:
        context = Context(job.name, Path(scratch))
        try:
            results.extend(job.body(context))
        except Exception:
            context.say(traceback.format_exc())
            results.append(Result("the runner raised an exception", False))
    results = results or [Result("ran no tests", False)]
    context.say(f"finished in {time.monotonic() - started:.0f} s")
    return [Result(f"{job.name}: {result.name}", result.passed) for result in results]


def run_all(jobs: list[Job]) -> int:
    # A guest has two processors, but seldom keeps both busy.
    with ThreadPoolExecutor(os.process_cpu_count()) as threads:
        results = [result for outcome in threads.map(run, jobs) for result in outcome]
    failed = [result for result in results if not result.passed]
    for result in failed:
        print(f"FAILED {result.name}")
    print(f"{len(results) - len(failed)} passed, {len(failed)} failed")
    return 1 if failed else 0


def main() -> int:
    everything = [*OTHER_SUITES, "guest"]
    names = [*everything, *GUEST_SUITES, *SLOW_SUITES]
    parser = argparse.ArgumentParser(prog="qemu/test", description=__doc__)
    parser.add_argument("suites", nargs="*", choices=names, metavar="SUITE", help=", ".join(names))
    suites = parser.parse_args().suites or everything
    os.environ["SLUICE_TEST"] = "1"
    # Ctrl-C reaches the jobs' processes too; no further job should start.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_all(plan(suites))


if __name__ == "__main__":
    sys.exit(main())
