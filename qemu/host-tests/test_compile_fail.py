# SPDX-License-Identifier: GPL-2.0
"""The compiler refuses each misuse of a permit in kunit/misuse.rs, and for the right reason."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[1] / "suites"))

from mutations import copy_module_source


def misuses():
    for number, line in enumerate(Path("kunit/misuse.rs").read_text().splitlines(), 1):
        if function := re.match(r"fn (\w+)", line):
            name = function[1]
        if code := re.search(r"// (E\d{4})$", line):
            yield pytest.param(str(number), code[1], id=name)


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    tree = copy_module_source(tmp_path_factory.mktemp("tree"))
    flags = "KRUSTFLAGS=--cfg=sluice_misuse --error-format=short"
    command = ["env", "SLUICE_TEST=1", tree / "scripts/build-module", "debug", flags]
    output = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    print(output)
    return re.findall(r"misuse\.rs:(\d+):\d+: error\[(E\d+)\]", output)


@pytest.mark.parametrize(("line", "code"), list(misuses()))
def test_does_not_compile(errors, line, code):
    assert (line, code) in errors
