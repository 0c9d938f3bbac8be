# SPDX-License-Identifier: GPL-2.0
"""Runs the module's KUnit suites in this guest, and saves each one's KTAP in a directory."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import module

KUNIT_PARAMETERS = Path("/sys/module/kunit/parameters")


def add_device():
    """KUnit's threads live in the initial namespace, so they need a device there."""
    for command in (
        "ip link add kunit0 mtu 4200 up type dummy",
        "ip address add 203.0.113.1/24 dev kunit0",
        f"rdma link add rdma_kunit0 type {os.environ['SLUICE_PROVIDER']} netdev kunit0",
    ):
        subprocess.run(command.split(), check=True)


def run(suite, ktap):
    print(f"running {ktap.stem}", flush=True)
    (suite / "run").write_text("run")
    ktap.write_bytes((suite / "results").read_bytes())


def suites(pattern):
    return sorted(Path("/sys/kernel/debug/kunit").glob(pattern))


def run_mutant(mutant):
    """A mutant is named after the one test that it is loaded for."""
    module.unload()
    (KUNIT_PARAMETERS / "filter_glob").write_text(f"sluice_history.{mutant.stem}")
    subprocess.run(["insmod", mutant], check=True)
    (suite,) = suites("sluice_*")
    run(suite, mutant.with_suffix(".ktap"))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("directory", type=Path, help="any modules in it are run as mutants instead")
parser.add_argument("--crowd", type=int, metavar="POSTS", help="only this suite, at this length")
options = parser.parse_args()

add_device()
if options.crowd:
    module.set_parameters(kunit_posts=options.crowd)
    (KUNIT_PARAMETERS / "timeout").write_text("3600")
mutants = sorted(options.directory.glob("*.ko"))
for mutant in mutants:
    run_mutant(mutant)
for suite in [] if mutants else suites("sluice_crowd" if options.crowd else "sluice_*"):
    run(suite, options.directory / f"{suite.name}.ktap")

module.unload()
if module.KMEMLEAK.exists():
    sys.exit(module.leaks() or 0)
