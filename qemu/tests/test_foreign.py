# SPDX-License-Identifier: GPL-2.0
"""Links without RDMA, and RDMA peers that do not speak sluice."""

import errno
import select
import socket

import pytest

from checks import assert_connected, fails_with
from network import A0, Network, run_on
from waiting import eventually, poll

PLAIN_A, PLAIN_B = "203.0.113.1", "203.0.113.2"


@pytest.fixture
def plain_link():
    run_on("a", "ip link add a2 up type veth peer name b2 netns b")
    run_on("a", f"ip address add {PLAIN_A}/24 dev a2")
    run_on("b", f"ip address add {PLAIN_B}/24 dev b2")
    run_on("b", "ip link set b2 up")
    with Network(socket.IPPROTO_TCP) as tcp:
        assert_connected(*tcp.pair(tcp.listener(PLAIN_A)))
    yield
    run_on("a", "ip link delete a2")


def test_link_without_rdma_has_no_device(plain_link, sluice):
    with fails_with(errno.ENODEV):
        sluice.socket("a").bind((PLAIN_A, 0))
    listener = sluice.listener("0.0.0.0")
    with fails_with(errno.ENODEV):
        sluice.connect((PLAIN_A, listener.getsockname()[1]))


def test_foreign_listener_is_a_protocol_error(sluice):
    sluice.start("a", ["rping", "-s", "-a", A0, "-p", "5020"])

    def answered():
        with sluice.socket("b") as client:
            errors.append(client.connect_ex((A0, 5020)))
        return errors[-1] != errno.ECONNREFUSED

    errors = []
    eventually(answered, "rping to listen")
    assert errno.errorcode.get(errors[-1]) == "EPROTO"


def test_foreign_client_is_refused_and_the_listener_survives(sluice, tmp_path):
    listener = sluice.listener()
    log = tmp_path / "rping"
    with log.open("w") as output:
        command = ["rping", "-c", "-C", "1", "-a", A0, "-p", str(listener.getsockname()[1])]
        sluice.start("b", command, stderr=output)
    assert "RDMA_CM_EVENT_REJECTED" in eventually(log.read_text, "rping to complain")
    assert poll(listener, select.POLLIN, 0) == 0
    assert_connected(*sluice.pair(listener))
