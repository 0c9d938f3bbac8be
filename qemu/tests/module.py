# SPDX-License-Identifier: GPL-2.0
"""The loaded module, as an administrator sees it."""

import subprocess
import time
from pathlib import Path

from waiting import eventually

PARAMETERS = Path("/sys/module/sluice/parameters")
STATS = Path("/sys/kernel/sluice/stats")
KMEMLEAK = Path("/sys/kernel/debug/kmemleak")


def stat(name):
    return int((STATS / name).read_text())


def stats():
    return {file.name: int(file.read_text()) for file in STATS.iterdir()}


def growth_since(before):
    return {name: value - before[name] for name, value in stats().items()}


def parameters():
    return {file.name: file.read_text() for file in PARAMETERS.iterdir()}


def set_parameters(**values):
    for name, value in values.items():
        (PARAMETERS / name).write_text(str(value))


def load(*arguments):
    subprocess.run(["modprobe", "sluice", *arguments], check=True)


def try_unload():
    return subprocess.run(["rmmod", "sluice"], stderr=subprocess.DEVNULL).returncode == 0


def unload():
    """Connections may go on draining for a moment after their sockets were closed."""
    eventually(try_unload, "the module to unload")


def leaks():
    """kmemleak's report on everything since boot."""
    # It reports an object only once it is five seconds old and unchanged since the last scan.
    old_enough = time.monotonic() + 5.5
    KMEMLEAK.write_text("scan")
    time.sleep(max(0, old_enough - time.monotonic()))
    KMEMLEAK.write_text("scan")
    return KMEMLEAK.read_text()
