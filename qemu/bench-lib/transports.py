# SPDX-License-Identifier: GPL-2.0
"""How each transport runs a case. To add one, give it an entry in TRANSPORTS."""

import json
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Protocol

from cases import MIB, ROUND_TRIP, Case
from hosts import (
    CLIENT_DEVICE,
    SERVER_ADDRESS,
    SERVER_DEVICE,
    Pair,
    has_announced,
    listens_on_tcp,
    ports,
)


@dataclass(frozen=True)
class Timing:
    nanoseconds_per_message: float
    # Timed or not: the counters see the warm-up too.
    messages_sent: int


class Transport(Protocol):
    @property
    def counters(self) -> dict[str, Path]:
        """The transport's own totals, to be reported per message."""

    def commands(self, case: Case, verify: str) -> Pair: ...

    def timing(self, case: Case, client_output: str) -> Timing: ...


@dataclass(frozen=True)
class Sockets:
    """Whatever `sluice perf` can drive."""

    protocol: str
    environment: tuple[str, ...] = ()
    counters: dict[str, Path] = field(default_factory=dict)

    def commands(self, case: Case, verify: str) -> Pair:
        perf = ["env", *self.environment, "sluice", "perf", f"--protocol={self.protocol}"]
        perf.append(f"{SERVER_ADDRESS}:{next(ports)}")
        client = [*perf, f"--case={case.name}:{case.count}", f"--verify={verify}", "--json"]
        return Pair([*perf, "--listen"], client, has_announced)

    def timing(self, case: Case, client_output: str) -> Timing:
        (result,) = json.loads(client_output)["results"]
        return Timing(result["nanoseconds_per_message"], case.count + result["warm_up"])


@dataclass(frozen=True)
class RawVerbs:
    """perftest, asleep on completion events: one Send a message, no copy and no check."""

    counters: dict[str, Path] = field(default_factory=dict)
    report = Path("/tmp/perftest.json")

    def commands(self, case: Case, verify: str) -> Pair:
        port = next(ports)
        perftest = ["ib_send_lat"] if case.pattern == ROUND_TRIP else ["ib_send_bw", "--noPeak"]
        perftest += ["--events", "--CPU-freq", f"--port={port}"]
        perftest += [f"--size={case.size}", f"--iters={case.count}"]
        client = [*perftest, "--out_json", f"--out_json_file={self.report}"]
        return Pair(
            [*perftest, f"--ib-dev={SERVER_DEVICE}"],
            [*client, f"--ib-dev={CLIENT_DEVICE}", SERVER_ADDRESS],
            partial(listens_on_tcp, port),
        )

    def timing(self, case: Case, client_output: str) -> Timing:
        results = json.loads(self.report.read_text())["results"]
        self.report.unlink()
        if case.pattern == ROUND_TRIP:
            # t_avg is half a round trip, in microseconds.
            return Timing(2e3 * results["t_avg"], case.count)
        # Both rates are rounded, to 1 message and to 0.01 MiB a second: take the finer one.
        if case.size < 0.01 * MIB:
            return Timing(1e9 / (results["MsgRate"] * 1e6), case.count)
        return Timing(1e9 * case.size / (results["BW_average"] * MIB), case.count)


SLUICE_COUNTERS = {
    name: Path("/sys/kernel/sluice/stats", name)
    for name in ("wr_posted", "doorbells", "completions", "wakeups")
}

TRANSPORTS: dict[str, Transport] = {
    "sluice": Sockets("sluice", counters=SLUICE_COUNTERS),
    "rsockets": Sockets("tcp", ("LD_PRELOAD=/usr/lib/x86_64-linux-gnu/rsocket/librspreload.so",)),
    "verbs": RawVerbs(),
}
