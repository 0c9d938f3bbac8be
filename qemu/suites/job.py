# SPDX-License-Identifier: GPL-2.0
"""What every suite is made of: a job that runs commands and yields results."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
PROVIDERS = ("rxe", "siw")


@dataclass(frozen=True)
class Result:
    name: str
    passed: bool


@dataclass(frozen=True)
class Job:
    """Jobs run side by side. Each has an empty directory of its own, its scratch."""

    name: str
    body: Callable[["Context"], Iterator[Result]]


@dataclass(frozen=True)
class Context:
    name: str
    scratch: Path

    def say(self, line: str) -> None:
        sys.stdout.write(f"{self.name:<10}| {line.rstrip()}\n")
        sys.stdout.flush()

    def run(self, *command: str | Path) -> tuple[int, str]:
        """Shows the command's output as it comes, and returns its status and that output."""
        lines = []
        with subprocess.Popen(
            command,
            cwd=CHECKOUT,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        ) as process:
            for line in process.stdout or ():
                self.say(line)
                lines.append(line)
        return process.returncode, "".join(lines)

    def run_in_guest(self, provider: str, *command: str | Path) -> int:
        """Runs the command on the debug kernel, with the scratch at /mnt."""
        options = ("--provider", provider, "--share", self.scratch)
        return self.run("qemu/run", *options, "--", *command)[0]


def ask(*command: str) -> str:
    """The one line that a script of the rig prints."""
    return subprocess.check_output(command, cwd=CHECKOUT, text=True).strip()
