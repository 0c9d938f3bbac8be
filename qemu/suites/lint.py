# SPDX-License-Identifier: GPL-2.0
"""The lint suite: one result for each tool and target."""

import re
from collections.abc import Iterator
from pathlib import Path

from job import CHECKOUT, Context, Result, ask

NOT_SOURCE = {".git", "__pycache__", "build", "target"}
SHELL_MARK = re.compile(rb"\A#!.*sh\n|^# shellcheck shell=", re.MULTILINE)


def source_files() -> Iterator[Path]:
    for directory, subdirectories, files in CHECKOUT.walk():
        subdirectories[:] = sorted(set(subdirectories) - NOT_SOURCE)
        yield from ((directory / name).relative_to(CHECKOUT) for name in sorted(files))


def commands() -> Iterator[tuple[str, list[str | Path]]]:
    files = list(source_files())
    rust = [file for file in files if file.suffix == ".rs"]
    python = [file for file in files if file.suffix == ".py"]
    shell = [file for file in files if SHELL_MARK.search((CHECKOUT / file).read_bytes()[:200])]
    tools = Path(ask("scripts/lint-tools"))

    yield "rustfmt", ["rustfmt", "--check", "--edition=2021", *rust]
    yield "shellcheck", ["shellcheck", "--external-sources", *shell]
    yield "ruff check", [tools / "ruff", "check", "--quiet", *python]
    yield "ruff format", [tools / "ruff", "format", "--diff", "--quiet", *python]
    # One at a time, since each directory is a program with its own module names.
    for directory in sorted({file.parent for file in python}):
        if not directory.name.endswith("tests"):
            program = [file for file in python if file.parent == directory]
            yield f"mypy {directory}", [tools / "mypy", "--no-error-summary", *program]

    workspace = ["--quiet", "--workspace", "--all-targets", "--locked"]
    yield "clippy, workspace", ["cargo", "clippy", *workspace, "--", "-Dwarnings"]
    module = ["scripts/build-module", "debug", "CLIPPY=1", "KRUSTFLAGS=-Dwarnings"]
    yield "clippy, production module", ["env", "--unset=SLUICE_TEST", *module]
    yield "clippy, test module", ["env", "SLUICE_TEST=1", *module]


def lint(context: Context) -> Iterator[Result]:
    for name, command in commands():
        status, _ = context.run(*command)
        context.say(f"{name}: {'FAILED' if status else 'ok'}")
        yield Result(name, status == 0)
