# SPDX-License-Identifier: GPL-2.0
"""A socket belongs to the network namespace of the task that made it."""

import errno
import socket

import pytest

from checks import assert_connected, fails_with
from network import A0, B0, inside


def test_each_host_has_its_own_ports(net):
    on_a = net.listener("0.0.0.0", 5010, host="a")
    on_b = net.listener("0.0.0.0", 5010, host="b")
    assert_connected(net.connect((A0, 5010)), net.accept(on_a))
    client = net.socket("a")
    client.connect((B0, 5010))
    assert_connected(client, net.accept(on_b))


def test_wildcard_listener_does_not_answer_for_another_host(net):
    listener = net.listener("0.0.0.0", host="b")
    with fails_with(errno.ECONNREFUSED):
        net.connect((A0, listener.getsockname()[1]))


def test_address_of_another_host_cannot_be_bound(net):
    with fails_with(errno.EADDRNOTAVAIL):
        net.socket("b").bind((A0, 0))


def test_initial_namespace_reaches_neither_host(net):
    listener = net.listener()
    outsider = net.own(socket.socket(socket.AF_INET, socket.SOCK_STREAM, net.protocol))
    # With no route, there is no RDMA device for the address either.
    with fails_with(errno.ENETUNREACH, errno.ENODEV):
        outsider.connect(listener.getsockname())


@pytest.mark.rxe_only  # siw connects in the namespace of the calling task
def test_socket_stays_where_it_was_made(net):
    listener = net.listener()
    with inside("b"):
        client = net.own(socket.socket(socket.AF_INET, socket.SOCK_STREAM, net.protocol))
    client.connect(listener.getsockname())
    assert client.getsockname()[0] == B0
    assert_connected(client, net.accept(listener))
