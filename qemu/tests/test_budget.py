# SPDX-License-Identifier: GPL-2.0
"""The smallest queues are never overrun, and a full one puts its sender to sleep."""

import hashlib
import os
import random
import select
import socket
from pathlib import Path

import pytest

import module
from checks import KIB, MIB, assert_carries
from waiting import Background, eventually, once, poll

LOAD_SECONDS = 240


def rxe_counter(name):
    files = Path("/sys/class/infiniband").glob(f"rdma_[ab]0/ports/1/hw_counters/{name}")
    on_a, on_b = (int(file.read_text()) for file in files)
    return on_a + on_b


def write_randomly(sock, seed):
    generator, digest, total = random.Random(seed), hashlib.sha256(), 0
    while total < 256 * KIB:
        # As many writes of a few bytes as of tens of kilobytes.
        chunk = generator.randbytes(int(2 ** generator.uniform(0, 16)))
        sock.sendall(chunk)
        digest.update(chunk)
        total += len(chunk)
    sock.shutdown(socket.SHUT_WR)
    return total, digest.hexdigest()


def read_randomly(sock, seed):
    generator, digest, total = random.Random(seed), hashlib.sha256(), 0
    while chunk := sock.recv(int(2 ** generator.uniform(6, 17))):
        digest.update(chunk)
        total += len(chunk)
    return total, digest.hexdigest()


def exchange_on_eight_connections(network):
    """Returns how many bytes crossed, having compared the hashes of all sixteen streams."""
    listener = network.listener()
    pairs = [network.pair(listener) for _ in range(8)]
    directions = pairs + [pair[::-1] for pair in pairs]
    seed = random.getrandbits(32)
    print(f"seed {seed}")
    readers = [Background(read_randomly, to, seed - n) for n, (_, to) in enumerate(directions)]
    writers = [Background(write_randomly, by, seed + n) for n, (by, _) in enumerate(directions)]
    written = [writer.result(LOAD_SECONDS) for writer in writers]
    assert [reader.result(LOAD_SECONDS) for reader in readers] == written
    return sum(total for total, _ in written)


@pytest.mark.time_limit(LOAD_SECONDS)
def test_eight_connections_on_the_smallest_queues(sluice):
    on_rxe = os.environ["SLUICE_PROVIDER"] == "rxe"
    counters = ("sent_pkts", "rcvd_rnr_err", "send_rnr_err") if on_rxe else ()
    module.set_parameters(sq_depth=7, rq_depth=7)
    before, rxe_before = module.stats(), {name: rxe_counter(name) for name in counters}

    total = exchange_on_eight_connections(sluice)

    growth = module.growth_since(before)
    assert growth["bytes_sent"] == growth["bytes_received"] == total
    assert growth["post_failures"] == 0
    assert growth["sq_waits"] > 0
    if on_rxe:
        rxe = {name: rxe_counter(name) - rxe_before[name] for name in counters}
        assert rxe["sent_pkts"] >= total / 4096
        assert rxe["rcvd_rnr_err"] == rxe["send_rnr_err"] == 0


@pytest.mark.rxe_only  # siw completes a send as soon as TCP has taken it
def test_send_sleeps_in_the_budget_until_a_signal(sluice):
    module.set_parameters(sq_depth=7, rq_depth=512)
    client, server = sluice.pair()
    assert_carries(client, server, 384 * KIB)
    payload, before = bytes(4 * MIB), module.stats()

    # Nothing completes from here on, while credit and window are plentiful.
    sluice.drop_packets_to_a()
    sending = Background(once, "send", client, payload, len(payload), 0)

    def in_acquire():
        frames = sending.proc("stack").splitlines()
        return any("SendQueueBudget" in frame and "acquire" in frame for frame in frames)

    eventually(lambda: sending.is_asleep() and in_acquire(), "a sleep in SendQueueBudget::acquire")
    sending.interrupt()
    assert 0 < sending.result() < len(payload)
    assert poll(client, select.POLLRDHUP, 0) == 0, "the path died, which also ends the sleep"
    assert module.growth_since(before)["sq_waits"] > 0
