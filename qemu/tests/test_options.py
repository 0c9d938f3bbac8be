# SPDX-License-Identifier: GPL-2.0
"""Traffic classes, the low-water mark, and the ioctls that count queued bytes."""

import errno
import fcntl
import select
import socket
import struct
import termios

import pytest

import module
from checks import KIB, assert_connected, fails_with, fill, receive
from network import A0, A0_V6, family_of, inside
from waiting import Background, eventually, poll

SIOCOUTQNSD = 0x894B
CLASS_OPTION = {
    socket.AF_INET: (socket.IPPROTO_IP, socket.IP_TOS),
    socket.AF_INET6: (socket.IPPROTO_IPV6, socket.IPV6_TCLASS),
}
MARK = b"a payload to look for"


def queued(sock, request):
    return struct.unpack("i", fcntl.ioctl(sock, request, bytes(4)))[0]


def dscp_on_the_wire(network, sender):
    with inside("a"):
        kind = (socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(socket.ETH_P_ALL))
        capture = network.enter_context(socket.socket(*kind))
    capture.settimeout(30)
    sender.sendall(MARK)
    packet = next(seen for seen in (capture.recv(200) for _ in range(100)) if MARK in seen)
    return packet[1] >> 2 if packet[0] >> 4 == 4 else int.from_bytes(packet[:2]) >> 6 & 63


@pytest.mark.rxe_only  # siw ignores traffic classes
@pytest.mark.parametrize("address", [A0, A0_V6])
def test_traffic_class_reaches_the_wire_in_both_directions(net, address):
    option = CLASS_OPTION[family_of(address)]
    listener, client = (net.socket(host, family_of(address)) for host in "ab")
    for sock in (listener, client):
        sock.setsockopt(*option, 26 << 2 | 3)
    listener.bind((address, 0))
    listener.listen()
    client.connect(listener.getsockname())
    server = net.accept(listener)
    assert client.getsockopt(*option) == server.getsockopt(*option) == 26 << 2
    assert dscp_on_the_wire(net, client) == dscp_on_the_wire(net, server) == 26


@pytest.mark.rxe_only
def test_parameter_gives_the_default_traffic_class(sluice):
    assert dscp_on_the_wire(sluice, sluice.pair()[0]) == 0
    module.set_parameters(traffic_class=10 << 2)
    assert dscp_on_the_wire(sluice, sluice.pair()[0]) == 10


def test_ioctls_count_queued_bytes(net):
    listener = net.listener()
    client, server = net.pair(listener)
    client.sendall(bytes(1000))
    eventually(lambda: queued(server, termios.FIONREAD) == 1000, "the bytes to arrive")
    eventually(lambda: queued(client, termios.TIOCOUTQ) == 0, "an acknowledgement")
    server.recv(300)
    assert queued(server, termios.FIONREAD) == 700
    with fails_with(errno.EINVAL):
        queued(listener, termios.FIONREAD)

    sent = len(fill(client))
    assert 0 < queued(client, SIOCOUTQNSD) <= queued(client, termios.TIOCOUTQ) <= sent


def test_low_water_mark_holds_back_poll_and_recv(net):
    client, server = net.pair()
    server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 100)
    client.sendall(bytes(99))
    eventually(lambda: queued(server, termios.FIONREAD) == 99, "the bytes to arrive")
    assert poll(server, select.POLLIN, 0) == 0
    client.sendall(bytes(1))
    assert poll(server, select.POLLIN) == select.POLLIN
    assert len(server.recv(KIB)) == 100

    reading = Background(server.recv, KIB).asleep()
    client.sendall(bytes(60))
    assert_connected(*net.pair())
    reading.asleep()
    client.sendall(bytes(KIB))
    assert len(reading.result()) >= 100


def test_lowering_the_low_water_mark_wakes_epoll(net):
    client, server = net.pair()
    server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 100)
    epoll = net.enter_context(select.epoll())
    epoll.register(server, select.EPOLLIN)
    client.sendall(bytes(60))
    eventually(lambda: queued(server, termios.FIONREAD) == 60, "the bytes to arrive")
    assert epoll.poll(0) == []
    server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 60)
    assert epoll.poll(0) == [(server.fileno(), select.EPOLLIN)]


def test_peeking_for_more_than_the_window_returns_what_fits(sluice):
    module.set_parameters(receive_window=64 * KIB)
    client, server = sluice.pair()
    client.sendall(bytes(100 * KIB))
    assert len(server.recv(100 * KIB, socket.MSG_PEEK | socket.MSG_WAITALL)) == 64 * KIB


def test_low_water_mark_above_the_window_does_not_stall(net):
    client, server = net.pair()
    server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 30 * KIB)
    sending = Background(client.sendall, bytes(40 * KIB))
    assert poll(server, select.POLLIN) == select.POLLIN
    assert len(receive(server, 40 * KIB)) == 40 * KIB
    sending.result()
