# SPDX-License-Identifier: GPL-2.0
"""What `make run` runs in the guest: one transfer from host b to host a."""

import hashlib
import os
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

IPPROTO_SLUICE = 253
ADDRESS = ("192.0.2.1", 5000)
MIB = 1 << 20
SIZE = 64 * MIB


def move_to(host: str) -> None:
    """Moves the calling thread into that host's network namespace."""
    with open(f"/run/netns/{host}") as namespace:
        os.setns(namespace, os.CLONE_NEWNET)


def send(payload: bytes) -> None:
    move_to("b")
    with socket.socket(socket.AF_INET, socket.SOCK_STREAM, IPPROTO_SLUICE) as connection:
        connection.connect(ADDRESS)
        connection.sendall(payload)


def receive(listener: socket.socket) -> bytes:
    connection, _ = listener.accept()
    with connection, connection.makefile("rb", buffering=0) as stream:
        return b"".join(iter(lambda: stream.read(MIB), b""))


def main() -> None:
    payload = os.urandom(SIZE)
    move_to("a")
    with (
        ThreadPoolExecutor() as threads,
        socket.socket(socket.AF_INET, socket.SOCK_STREAM, IPPROTO_SLUICE) as listener,
    ):
        listener.bind(ADDRESS)
        listener.listen()
        listener.settimeout(60)
        started = time.monotonic()
        sender = threads.submit(send, payload)
        try:
            received = receive(listener)
        finally:
            sender.result()
        seconds = time.monotonic() - started

    print(f"Linux {os.uname().release}, software RDMA ({os.environ['SLUICE_PROVIDER']}) in QEMU")
    mib = len(received) / MIB
    print(f"{mib:.0f} MiB from host b to host a in {seconds:.1f} s: {mib / seconds:.1f} MiB/s")
    hashes = [hashlib.sha256(data).hexdigest() for data in (payload, received)]
    print(f"  sent      {hashes[0]}\n  received  {hashes[1]}")
    print("/sys/kernel/sluice/stats, both hosts together:")
    for counter in sorted(Path("/sys/kernel/sluice/stats").iterdir()):
        print(f"  {counter.name:<20}{int(counter.read_text()):>12}")
    if hashes[0] != hashes[1]:
        sys.exit("the hashes differ")
    print("the hashes match")


if __name__ == "__main__":
    main()
