# SPDX-License-Identifier: GPL-2.0
"""Samples the whole guest with perf while a client runs."""

import subprocess
from collections import Counter
from pathlib import Path

DATA = "/tmp/perf.data"
# In nanoseconds. A prime, so that it does not keep step with the tick.
PERIOD = 100_003
SHOWN = 40
IDLE = {"default_idle", "pv_native_safe_halt", "native_safe_halt"}

RECORD = ["perf", "record", "--quiet", "--all-cpus", "--event=cpu-clock", f"--count={PERIOD}"]
RECORD += ["--no-buildid", "--no-bpf-event", f"--output={DATA}", "--"]


def output_of(command: list[str], given: str = "") -> str:
    return subprocess.run(
        command, input=given, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def summary() -> str:
    """The functions with the most samples in the last recording, idling left out."""
    report = ["perf", "report", f"--input={DATA}", "--kallsyms=/proc/kallsyms", "--no-demangle"]
    report += ["--stdio", "--quiet", "--fields=sample,dso,symbol", "--field-separator=\t"]
    samples: Counter[tuple[str, str]] = Counter()
    # c++filt knows the mangling of the kernel's Rust.
    for line in output_of(["c++filt", "--no-verbose"], output_of(report)).splitlines():
        if line.strip():
            hits, binary, symbol = (column.strip() for column in line.split("\t"))
            function = symbol.partition(" ")[2]
            if function not in IDLE:
                samples[binary, function] += int(hits)
    Path(DATA).unlink()

    lines = [f"{samples.total()} samples outside idle"]
    for (binary, function), count in samples.most_common(SHOWN):
        lines.append(f"{count / samples.total():7.1%}  {binary:<20} {function}")
    return "\n".join(lines)
