# SPDX-License-Identifier: GPL-2.0
"""The guest's part: takes the samples, and prints each as a line of JSON."""

import itertools
import json
import sys
from dataclasses import asdict
from pathlib import Path

import profiler
from cases import ROUND_TRIP, Case, Sample
from hosts import CLIENT_DEVICE, SERVER_DEVICE, BenchError
from options import Options, parse
from transports import TRANSPORTS, Transport

PARAMETERS = Path("/sys/module/sluice/parameters")
# The largest payload that a RoCE packet can have.
PACKET_PAYLOAD = 4096


def device_counter(device: str, name: str) -> Path:
    return Path("/sys/class/infiniband", device, "ports/1/hw_counters", name)


PACKETS = {
    "client_packets": device_counter(CLIENT_DEVICE, "sent_pkts"),
    "server_packets": device_counter(SERVER_DEVICE, "sent_pkts"),
}


def prepare(options: Options) -> None:
    if ("sluice" in options.transports or options.parameters) and not PARAMETERS.exists():
        raise BenchError("the sluice module is not loaded")
    for name, value in options.parameters.items():
        known = sorted(path.name for path in PARAMETERS.iterdir())
        if name not in known:
            raise BenchError(f"no parameter {name}; the module has {', '.join(known)}")
        try:
            (PARAMETERS / name).write_text(value)
        except OSError as error:
            raise BenchError(f"the module refuses {name}={value}: {error.strerror}") from None
    # Otherwise a reading may be some milliseconds old.
    for device in CLIENT_DEVICE, SERVER_DEVICE:
        device_counter(device, "lifespan").write_text("0")


def read(counters: dict[str, Path]) -> dict[str, int]:
    return {name: int(path.read_text()) for name, path in counters.items()}


def require_rdma(case: Case, sample: Sample) -> None:
    """rsockets, for one, falls back to TCP without a word, and then looks fast."""
    needed = {"client_packets": case.size / PACKET_PAYLOAD}
    if case.pattern == ROUND_TRIP:
        needed = dict.fromkeys(PACKETS, max(1, case.size / PACKET_PAYLOAD))
    for name, least in needed.items():
        if sample.counters[name] < least:
            raise BenchError(
                f"the data did not go over RDMA: {name} rose by "
                f"{sample.counters[name]:.3g} a message, and it takes {least:.3g}"
            )


def take_sample(transport: Transport, case: Case, options: Options) -> Sample:
    counters = PACKETS | transport.counters
    before = read(counters)
    output = transport.commands(case, options.verify).run(
        around_client=profiler.RECORD if options.profile else []
    )
    after = read(counters)
    timing = transport.timing(case, output)
    sample = Sample(
        timing.nanoseconds_per_message,
        {name: (after[name] - before[name]) / timing.messages_sent for name in counters},
    )
    require_rdma(case, sample)
    return sample


def main(options: Options) -> None:
    prepare(options)
    # Rounds outermost, so that a slow spell of the machine spoils one sample of each figure.
    rounds = range(1, options.repeat + 1)
    for number, case, name in itertools.product(rounds, options.cases, options.transports):
        print(f"[{number}/{options.repeat}] {case.name:<16} {name:<9}", end="", file=sys.stderr)
        sys.stderr.flush()
        sample = take_sample(TRANSPORTS[name], case, options)
        print(f"{sample.nanoseconds / 1e3:10.2f}", file=sys.stderr)
        if options.profile:
            print(profiler.summary(), file=sys.stderr)
        print(json.dumps([case.name, name, asdict(sample)]), flush=True)


if __name__ == "__main__":
    try:
        main(parse(sys.argv[1:]))
    except (BenchError, OSError) as error:
        sys.exit(f"failed: {error}")
