# SPDX-License-Identifier: GPL-2.0
"""AF_INET6 sockets, alone and beside IPv4."""

import errno
import socket

import pytest

from checks import KIB, assert_carries, assert_connected, fails_with
from network import A0, A0_V6, B0, B0_V6

V6_ONLY = (socket.IPPROTO_IPV6, socket.IPV6_V6ONLY)


def v6_socket(net, host, v6_only):
    sock = net.socket(host, socket.AF_INET6)
    sock.setsockopt(*V6_ONLY, v6_only)
    return sock


def test_both_ends_agree_on_the_addresses(net):
    listener = net.listener(A0_V6)
    client, server = net.pair(listener)
    assert client.getpeername() == server.getsockname() == listener.getsockname()
    assert client.getsockname()[0] == server.getpeername()[0] == B0_V6
    assert server.getsockopt(socket.SOL_SOCKET, socket.SO_DOMAIN) == socket.AF_INET6
    assert_carries(client, server, 100 * KIB)


def test_new_socket_has_the_wildcard_address(net):
    assert net.socket("a", socket.AF_INET6).getsockname() == ("::", 0, 0, 0)


def test_dual_listener_serves_both_families(net):
    listener = net.listener("::")
    port = listener.getsockname()[1]
    for address, shown in ((A0_V6, B0_V6), (A0, f"::ffff:{B0}")):
        client, server = net.connect((address, port)), net.accept(listener)
        assert server.getpeername()[0] == shown
        assert_connected(client, server)
    with fails_with(errno.EADDRINUSE):
        net.socket("a").bind(("0.0.0.0", port))


def test_v6_only_listener_leaves_ipv4_to_others(net):
    listener = v6_socket(net, "a", 1)
    listener.bind(("::", 0))
    listener.listen()
    port = listener.getsockname()[1]
    with fails_with(errno.ECONNREFUSED):
        net.connect((A0, port))
    other = net.listener("0.0.0.0", port)
    assert_connected(net.connect((A0, port)), net.accept(other))
    assert_connected(net.connect((A0_V6, port)), net.accept(listener))


def test_mapped_address_reaches_an_ipv4_listener(net):
    listener = net.listener()
    client = net.connect((f"::ffff:{A0}", listener.getsockname()[1]))
    assert client.getsockname()[0] == f"::ffff:{B0}"
    assert_connected(client, net.accept(listener))


def test_v6_only_socket_has_no_use_for_mapped_addresses(net):
    with fails_with(errno.EINVAL):
        v6_socket(net, "a", 1).bind((f"::ffff:{A0}", 0))
    with fails_with(errno.ENETUNREACH):
        v6_socket(net, "b", 1).connect((f"::ffff:{A0}", 9))


def test_v6_only_is_fixed_by_binding(net):
    sock = v6_socket(net, "a", 1)
    sock.bind(("::", 0))
    with fails_with(errno.EINVAL):
        sock.setsockopt(*V6_ONLY, 0)
    assert sock.getsockopt(*V6_ONLY) == 1
    with fails_with(errno.ENOPROTOOPT):
        net.socket("a").setsockopt(*V6_ONLY, 1)


def test_unusable_addresses_are_refused(net):
    with fails_with(errno.EADDRNOTAVAIL):
        net.socket("a", socket.AF_INET6).bind((B0_V6, 0))
    with fails_with(errno.EINVAL):
        net.connect(("fe80::1", 9))
    with fails_with(errno.ENETUNREACH):
        net.connect(("2001:db8:1::1", 9))


@pytest.mark.parametrize("address", [A0, A0_V6])
def test_two_programs_on_one_host(net, address):
    listener = net.listener(address)
    client = net.socket("a", listener.family)
    client.connect(listener.getsockname())
    assert_connected(client, net.accept(listener))
