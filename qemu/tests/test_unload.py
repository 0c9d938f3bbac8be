# SPDX-License-Identifier: GPL-2.0
"""Loading and unloading. This file sorts last, so its leak check covers the whole boot."""

import errno
import os
import signal
from pathlib import Path

import pytest

import module
from checks import KIB, assert_carries, assert_connected, fails_with, receive
from waiting import Background


@pytest.fixture(autouse=True)
def loaded_afterwards(module_left_as_found):
    yield
    module.load()


def test_open_socket_holds_the_module(sluice):
    listener = sluice.listener()
    assert not module.try_unload()
    assert_connected(*sluice.pair(listener))


def test_unloading_removes_the_totals_and_loading_resets_them(sluice):
    assert_connected(*sluice.pair())
    sluice.close()
    module.unload()
    assert not Path("/sys/kernel/sluice").exists()
    module.load()
    assert set(module.stats().values()) == {0}


def test_parameters_can_be_given_when_loading(sluice):
    module.unload()
    module.load("sq_depth=9", "rq_depth=11")
    assert module.parameters().items() >= {("sq_depth", "9\n"), ("rq_depth", "11\n")}
    assert_connected(*sluice.pair())


def hand_over(network, sock, command, stream):
    """Leaves the socket with a new process alone."""
    with sock:
        return network.start("a", command, **{stream: sock})


def kill_sender(network, client, server):
    sender = hand_over(network, client, ["cat", "/dev/zero"], "stdout")
    assert receive(server, 64 * KIB) == bytes(64 * KIB)
    sender.kill()
    assert sender.wait() == -signal.SIGKILL
    while server.recv(256 * KIB):
        pass


def kill_receiver(network, client, server):
    receiver = hand_over(network, server, ["dd", "of=/dev/null", "bs=16k"], "stdin")
    client.sendall(bytes(128 * KIB))
    sending = Background(client.sendall, bytes(64 * KIB * KIB))
    receiver.kill()
    assert receiver.wait() == -signal.SIGKILL
    with fails_with(errno.ECONNRESET, errno.EPIPE):
        sending.result()


def kill_both(network, client, server):
    sender = hand_over(network, client, ["cat", "/dev/zero"], "stdout")
    assert receive(server, 64 * KIB) == bytes(64 * KIB)
    receiver = hand_over(network, server, ["dd", "of=/dev/null", "bs=16k"], "stdin")
    for process in (sender, receiver):
        process.kill()
    assert sender.wait() == receiver.wait() == -signal.SIGKILL


@pytest.mark.time_limit(400)
def test_twenty_rounds_of_load_transfer_kill_and_unload(sluice):
    """qemu/run fails the guest if any of this leaves a report in the kernel's log."""
    module.unload()
    for number in range(20 if os.environ["SLUICE_PROVIDER"] == "rxe" else 5):
        module.load()
        client, server = sluice.pair()
        assert_carries(client, server, 32 * KIB)
        (kill_sender, kill_receiver, kill_both)[number % 3](sluice, client, server)
        assert module.stat("post_failures") == 0
        sluice.close()
        module.unload()
    assert module.leaks() == ""
