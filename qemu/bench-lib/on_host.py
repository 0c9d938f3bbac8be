# SPDX-License-Identifier: GPL-2.0
"""The host's part: boots the guest that measures, then reports what it found."""

import json
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import report
from cases import Sample
from options import Options, parse

RESULTS = Path("build/bench.json")


def collect(options: Options, arguments: list[str]) -> report.Samples:
    boot = ["qemu/run", "--kernel", "perf", *([] if options.wall_clock else ["--icount"])]
    guest = subprocess.run(
        [*boot, "--", "python3", "-B", str(Path(__file__).with_name("in_guest.py")), *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        check=False,
    )
    if guest.returncode:
        sys.exit(guest.returncode)
    samples: report.Samples = {}
    for case, transport, sample in map(json.loads, guest.stdout.splitlines()):
        samples.setdefault(case, {}).setdefault(transport, []).append(Sample(**sample))
    return samples


def is_standard(options: Options) -> bool:
    """Whether the figures come from the method that the targets are set for."""
    altered = options.wall_clock or options.profile or options.parameters
    return not altered and options.verify == "stamps"


def main(arguments: list[str]) -> int:
    options = parse(arguments)
    samples = collect(options, arguments)
    medians = report.medians_of(samples)
    verdicts = report.judge(medians) if is_standard(options) else []

    unit = "Microseconds" if options.wall_clock else "Thousands of guest instructions"
    print(f"\n{unit} per message, median of {options.repeat}, on rxe (software RDMA):")
    print(report.cost_table(medians))
    if "sluice" in options.transports:
        print("\nsluice per message, both ends together:")
        print(report.counter_table(medians))
    print("", *verdicts, sep="\n")

    results = {
        "options": options,
        "medians": medians,
        "ratios": {case: report.ratios(row) for case, row in medians.items()},
        "verdicts": verdicts,
        "samples": samples,
    }
    RESULTS.write_text(json.dumps(results, indent=2, default=asdict) + "\n")
    print(f"wrote {RESULTS}")
    return 0 if all(verdict.holds for verdict in verdicts) else 1


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
