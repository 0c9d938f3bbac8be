# SPDX-License-Identifier: GPL-2.0
"""Large sends travel as RDMA Writes, into memory that is bounded and near the device."""

import random

import pytest

import module
from checks import KIB, MIB, assert_carries, assert_same, fill, receive


@pytest.mark.parametrize("sq_depth", [7, 31])
def test_large_send_travels_as_write_chains(sluice, sq_depth):
    """With 7 slots, the longest chains do not fit and are split."""
    module.set_parameters(sq_depth=sq_depth, send_buffer=4 * MIB, receive_window=2 * MIB)
    client, server = sluice.pair()
    before = module.stats()
    assert_carries(client, server, 5 * MIB + 1)
    growth = module.growth_since(before)
    assert growth["bytes_chained"] > 0.9 * growth["bytes_sent"]
    assert growth["wr_posted"] >= 2 * growth["chains"] > 0


def test_light_connection_stays_small(sluice):
    client, server = sluice.pair()
    assert_carries(client, server)
    before = module.stats()
    for _ in range(40):
        client.sendall(message := random.randbytes(KIB))
        assert receive(server, KIB) == message
    growth = module.growth_since(before)
    assert growth["buffer_bytes"] == growth["chains"] == 0


def test_slow_reader_stalls_its_sender_in_bounded_memory(sluice):
    module.set_parameters(send_buffer=128 * KIB, receive_window=128 * KIB)
    client, server = sluice.pair()
    assert_carries(client, server, 256 * KIB)
    before = module.stats()
    sent = fill(client)
    growth = module.growth_since(before)
    assert len(sent) <= 256 * KIB
    assert growth["window_waits"] > 0
    assert growth["buffer_bytes"] <= 0
    assert_same(receive(server, len(sent)), sent)


def test_buffers_are_on_the_node_of_the_device(sluice):
    module.set_parameters(strict_node=1)
    free_before, before = free_on_node_1(), module.stats()
    client, server = sluice.pair()
    assert_carries(client, server, 512 * KIB)
    growth = module.growth_since(before)
    assert growth["strict_mappings"] > 0
    assert growth["strict_far_mappings"] == 0
    assert free_on_node_1() < free_before


def free_on_node_1():
    with open("/sys/devices/system/node/node1/meminfo") as lines:
        return next(int(line.split()[3]) for line in lines if "MemFree" in line)
