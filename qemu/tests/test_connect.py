# SPDX-License-Identifier: GPL-2.0
"""bind, listen, accept and connect."""

import errno
import select
import socket
import struct

import pytest

from checks import assert_connected, fails_with, pending_error, receive
from network import A0, A1, B0, B1
from waiting import Background, once, poll


def test_socket_reports_its_kind(net):
    sock = net.socket("a")
    options = (socket.SO_DOMAIN, socket.SO_TYPE, socket.SO_PROTOCOL)
    kind = [sock.getsockopt(socket.SOL_SOCKET, option) for option in options]
    assert kind == [socket.AF_INET, socket.SOCK_STREAM, net.protocol]


def test_both_ends_agree_on_the_addresses(net):
    listener = net.listener(port=5001)
    client = net.connect((A0, 5001))
    server, peer = listener.accept()
    net.own(server)
    assert listener.getsockname() == server.getsockname() == client.getpeername() == (A0, 5001)
    assert client.getsockname() == server.getpeername() == peer
    assert peer[0] == B0 and peer[1] != 0


def test_port_zero_picks_a_free_port(net):
    ports = {net.listener().getsockname()[1] for _ in range(3)}
    assert len(ports) == 3 and 0 not in ports


def test_listen_binds_an_unbound_socket(net):
    listener = net.socket("a")
    listener.listen()
    client = net.connect((A0, listener.getsockname()[1]))
    assert_connected(client, net.accept(listener))


def test_wildcard_listener_serves_both_links(net):
    listener = net.listener("0.0.0.0")
    port = listener.getsockname()[1]
    for local, remote in ((A0, B0), (A1, B1)):
        client, server = net.connect((local, port)), net.accept(listener)
        assert (server.getsockname()[0], server.getpeername()[0]) == (local, remote)
        assert_connected(client, server)


def test_client_keeps_the_address_it_bound(net):
    listener, client = net.listener(), net.socket("b")
    client.bind((B0, 5002))
    client.connect(listener.getsockname())
    assert net.accept(listener).getpeername() == (B0, 5002)


def test_port_is_taken_until_its_listener_closes(net):
    listener = net.listener()
    address = listener.getsockname()
    with fails_with(errno.EADDRINUSE):
        net.socket("a").bind(address)
    listener.close()
    assert_connected(*net.pair(net.listener(*address)))


def test_second_bind_is_invalid(net):
    sock = net.socket("a")
    sock.bind((A0, 0))
    with fails_with(errno.EINVAL):
        sock.bind((A0, 0))


def test_malformed_addresses_are_refused(net):
    address = struct.pack("=H2s4s8x", socket.AF_UNIX, b"\x13\x88", socket.inet_aton(A0))
    for function in ("bind", "connect"):
        with fails_with(errno.EAFNOSUPPORT):
            once(function, net.socket("a"), address, len(address))
        with fails_with(errno.EINVAL):
            once(function, net.socket("a"), struct.pack("=H2x", socket.AF_INET), 4)


def test_calls_that_need_a_connection_fail_without_one(net):
    sock = net.socket("a")
    with fails_with(errno.ENOTCONN):
        sock.recv(1)
    with fails_with(errno.EPIPE):
        sock.send(b"x")
    with fails_with(errno.ENOTCONN):
        sock.getpeername()
    with fails_with(errno.ENOTCONN):
        sock.shutdown(socket.SHUT_RDWR)
    with fails_with(errno.EINVAL):
        sock.accept()


def test_connected_socket_neither_connects_nor_listens(net):
    client, server = net.pair()
    with fails_with(errno.EISCONN):
        client.connect(client.getpeername())
    with fails_with(errno.EINVAL):
        client.listen()
    assert_connected(client, server)


def test_no_listener_refuses(net):
    with fails_with(errno.ECONNREFUSED):
        net.connect((A0, 5003))


def test_closed_listener_refuses(net):
    address = net.unused_address()
    with fails_with(errno.ECONNREFUSED):
        net.connect(address)


def test_refused_socket_can_try_again(net):
    client = net.socket("b")
    assert client.connect_ex((A0, 5004)) == errno.ECONNREFUSED
    listener = net.listener()
    client.connect(listener.getsockname())
    assert_connected(client, net.accept(listener))


@pytest.mark.rxe_only  # on siw, TCP decides when its port is free again
def test_refused_socket_keeps_its_port_for_the_next_try(net):
    client = net.socket("b")
    client.bind((B0, 5030))
    with fails_with(errno.ECONNREFUSED):
        client.connect(net.unused_address())
    listener = net.listener()
    client.connect(listener.getsockname())
    assert net.accept(listener).getpeername() == (B0, 5030)


def test_blocking_accept_wakes_for_a_client(net):
    listener = net.listener()
    accepting = Background(net.accept, listener).asleep()
    client = net.connect(listener.getsockname())
    assert_connected(client, accepting.result())


def test_nonblocking_accept(net):
    listener = net.listener()
    listener.setblocking(False)
    assert poll(listener, select.POLLIN, 0) == 0
    with fails_with(errno.EAGAIN):
        listener.accept()
    client = net.connect(listener.getsockname())
    assert poll(listener, select.POLLIN) == select.POLLIN
    assert_connected(client, net.accept(listener))
    assert poll(listener, select.POLLIN, 0) == 0


def test_nonblocking_connect(net):
    listener, client = net.listener(), net.socket("b")
    client.setblocking(False)
    assert client.connect_ex(listener.getsockname()) in (0, errno.EINPROGRESS)
    assert poll(client, select.POLLOUT) == select.POLLOUT
    assert pending_error(client) == 0
    client.setblocking(True)
    assert_connected(client, net.accept(listener))


def test_nonblocking_connect_reports_refusal_once(net):
    client = net.socket("b")
    client.setblocking(False)
    error = client.connect_ex((A0, 5005))
    if error == errno.EINPROGRESS:
        assert poll(client, select.POLLOUT) & select.POLLERR
        error = pending_error(client)
    assert error == errno.ECONNREFUSED
    assert pending_error(client) == 0


def test_clients_may_send_before_they_are_accepted(net):
    listener = net.listener()
    greetings = {}
    for number in range(4):
        client = net.connect(listener.getsockname())
        greetings[client.getsockname()] = b"client %d" % number
        client.sendall(greetings[client.getsockname()])
    servers = [net.accept(listener) for _ in greetings]
    assert {server.getpeername(): receive(server, 8) for server in servers} == greetings


def test_connection_outlives_its_listener(net):
    listener = net.listener()
    client, server = net.pair(listener)
    listener.close()
    assert_connected(client, server)


def test_closing_a_listener_resets_what_it_never_accepted(net):
    listener = net.listener()
    client = net.connect(listener.getsockname())
    assert poll(listener, select.POLLIN) == select.POLLIN
    listener.close()
    with fails_with(errno.ECONNRESET):
        client.recv(1)
