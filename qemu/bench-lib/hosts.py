# SPDX-License-Identifier: GPL-2.0
"""Runs a server on the guest's host a and its client on host b."""

import itertools
import select
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

SERVER_ADDRESS = "192.0.2.1"
SERVER_DEVICE, CLIENT_DEVICE = "rdma_a0", "rdma_b0"

# In the guest's seconds.
START_TIMEOUT, RUN_TIMEOUT, EXIT_TIMEOUT = 30, 300, 10

# A port is used once, so that no run waits for the last one's teardown.
ports = itertools.count(7000)

Process = subprocess.Popen[str]


class BenchError(Exception):
    """A run gave no figure that can be trusted."""


@dataclass(frozen=True)
class Pair:
    """Two commands, and how to tell that the first is ready for the second."""

    server: list[str]
    client: list[str]
    is_listening: Callable[[Process], bool]

    def run(self, around_client: list[str]) -> str:
        """Returns the client's output, provided that both ends succeed."""
        with start("a", self.server) as server:
            try:
                self.await_listener(server)
                with start("b", around_client + self.client) as client:
                    output, client_fault = finish("client", client, RUN_TIMEOUT)
                _, server_fault = finish("server", server, EXIT_TIMEOUT)
            finally:
                server.kill()
        if client_fault or server_fault:
            raise BenchError(f"{client_fault}\n{server_fault}".strip())
        return output

    def await_listener(self, server: Process) -> None:
        deadline = time.monotonic() + START_TIMEOUT
        while time.monotonic() < deadline and server.poll() is None:
            if self.is_listening(server):
                return
            time.sleep(0.02)
        raise BenchError(finish("server", server, EXIT_TIMEOUT)[1] or "the server never listened")


def has_announced(server: Process) -> bool:
    """Whether the server has written to its standard output."""
    assert server.stdout
    return bool(select.select([server.stdout], [], [], 0)[0])


def listens_on_tcp(port: int, server: Process) -> bool:
    table = Path(f"/proc/{server.pid}/net/tcp").read_text()
    return f":{port:04X} 00000000:0000 0A " in table


def start(host: str, command: list[str]) -> Process:
    return subprocess.Popen(
        ["nsenter", f"--net=/run/netns/{host}", *command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(role: str, process: Process, timeout: int) -> tuple[str, str]:
    """Returns the process's output, and what went wrong, if anything."""
    try:
        # This sleeps on the pipes. wait() would poll, and its cost would be measured.
        output, errors = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        place = Path(f"/proc/{process.pid}/wchan").read_text()
        process.kill()
        return "", f"the {role} had not finished after {timeout} s (waiting in: {place})"
    if process.returncode:
        return "", f"the {role} ended with status {process.returncode}: {errors or output}".strip()
    return output, ""
