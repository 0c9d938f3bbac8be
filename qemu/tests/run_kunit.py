# SPDX-License-Identifier: GPL-2.0
"""usage: run_kunit.py DIRECTORY

Runs the module's KUnit suites in this guest, and saves each one's KTAP in DIRECTORY.
"""

import os
import subprocess
import sys
from pathlib import Path

import module

# KUnit's threads live in the initial namespace, so they need a device there.
for command in (
    "ip link add kunit0 mtu 4200 up type dummy",
    "ip address add 203.0.113.1/24 dev kunit0",
    f"rdma link add rdma_kunit0 type {os.environ['SLUICE_PROVIDER']} netdev kunit0",
):
    subprocess.run(command.split(), check=True)

for suite in sorted(Path("/sys/kernel/debug/kunit").glob("sluice_*")):
    print(f"running {suite.name}", flush=True)
    (suite / "run").write_text("run")
    Path(sys.argv[1], f"{suite.name}.ktap").write_bytes((suite / "results").read_bytes())

module.unload()
sys.exit(module.leaks() or 0)
