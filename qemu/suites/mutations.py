# SPDX-License-Identifier: GPL-2.0
"""The mutations suite: puts each historical fault back, and expects its own test to say so."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from job import CHECKOUT, Context, Result, ask
from kunit import RUN_KUNIT

PATCHES = sorted((CHECKOUT / "kunit/mutations").glob("*.patch"))


def copy_module_source(into: Path) -> Path:
    for directory in ("kunit", "rust", "scripts"):
        shutil.copytree(CHECKOUT / directory, into / directory)
    shutil.copy(CHECKOUT / "Kbuild", into)
    return into


def build_mutant(tree: Path, patch: Path, into: Path) -> None:
    apply = ("patch", "--strip=1", f"--directory={tree}", f"--input={patch}")
    ask(*apply)
    module = ask(str(tree / "scripts/build-module"), "debug")
    shutil.copy(tree / module, into / f"{patch.stem}.ko")
    ask(*apply, "--reverse")


def tripped_assertion(test: str, ktap: str) -> str | None:
    """What the test itself expected in vain. A step that merely returned an error is not that."""
    failure = re.search(
        rf"# {test}: ASSERTION FAILED at .*\n\s*Expected (?!is_test_result)(.*)", ktap
    )
    return failure[1] if failure and re.search(rf"not ok \d+ {test}$", ktap, re.M) else None


def mutations(context: Context) -> Iterator[Result]:
    tree = copy_module_source(context.scratch / "tree")
    for patch in PATCHES:
        build_mutant(tree, patch, context.scratch)
        context.say(f"built with {patch.name}")
    status = context.run_in_guest("rxe", *RUN_KUNIT)
    for patch in PATCHES:
        ktap = (context.scratch / f"{patch.stem}.ktap").read_text()
        assertion = tripped_assertion(patch.stem, ktap)
        context.say(f"{patch.stem}: {f'expected {assertion}' if assertion else 'NOT CAUGHT'}")
        yield Result(patch.stem, assertion is not None)
    if status != 0:
        yield Result(f"the guest ended with status {status}", False)
