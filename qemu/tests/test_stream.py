# SPDX-License-Identifier: GPL-2.0
"""send, recv and poll on an established connection."""

import errno
import os
import random
import select
import socket

from checks import (
    KIB,
    MIB,
    assert_carries,
    assert_connected,
    assert_same,
    fails_with,
    fill,
    receive,
)
from waiting import PATIENCE, Background, once, poll

READ_WRITE = select.POLLIN | select.POLLOUT


def test_sizes_around_powers_of_two(net):
    client, server = net.pair()
    for size in (1, 63, 64, 4 * KIB - 1, 4 * KIB, 4 * KIB + 1, 16 * KIB, 64 * KIB + 1, MIB + 3):
        assert_carries(client, server, size)
    assert_carries(server, client, 256 * KIB + 1)


def test_server_may_speak_first(net):
    client, server = net.pair()
    assert_carries(server, client)


def test_stream_keeps_no_boundaries(net):
    client, server = net.pair()
    for piece in (b"ab", b"", b"cde", b"fghi"):
        assert client.send(piece) == len(piece)
    assert server.recv(1) == b"a"
    assert server.recv(8, socket.MSG_WAITALL) == b"bcdefghi"


def test_recv_returns_what_there_is(net):
    client, server = net.pair()
    client.sendall(b"short")
    assert server.recv(64 * KIB) == b"short"


def test_waitall_waits_for_the_rest(net):
    client, server = net.pair()
    client.sendall(b"first ")
    receiving = Background(server.recv, 12, socket.MSG_WAITALL).asleep()
    client.sendall(b"second")
    assert receiving.result() == b"first second"


def test_peek_leaves_the_data(net):
    client, server = net.pair()
    client.sendall(b"hello")
    assert server.recv(3, socket.MSG_PEEK) == b"hel"
    assert server.recv(5) == b"hello"


def test_scatter_and_gather(net):
    client, server = net.pair()
    assert os.writev(client.fileno(), [b"one", b"", b"two", b"three"]) == 11
    buffers = [bytearray(4), bytearray(7)]
    assert server.recvmsg_into(buffers, 0, socket.MSG_WAITALL)[0] == 11
    assert buffers == [b"onet", b"wothree"]


def test_bad_buffers_fault_and_lose_nothing(net):
    client, server = net.pair()
    with fails_with(errno.EFAULT):
        once("send", client, None, 5, 0)
    client.sendall(b"hello")
    with fails_with(errno.EFAULT):
        once("recv", server, None, 5, 0)
    assert server.recv(10) == b"hello"


def test_blocking_recv_wakes_for_data(net):
    client, server = net.pair()
    receiving = Background(server.recv, 10).asleep()
    client.sendall(b"wake")
    assert receiving.result() == b"wake"


def test_nonblocking_recv(net):
    client, server = net.pair()
    with fails_with(errno.EAGAIN):
        server.recv(1, socket.MSG_DONTWAIT)
    server.setblocking(False)
    with fails_with(errno.EAGAIN):
        server.recv(1)
    client.sendall(b"x")
    assert poll(server, select.POLLIN) == select.POLLIN
    assert server.recv(1) == b"x"


def test_blocking_send_waits_for_the_reader(net):
    client, server = net.pair()
    sent, more = fill(client), random.randbytes(512 * KIB)
    sending = Background(client.send, more).asleep()
    assert_same(receive(server, len(sent) + len(more)), sent + more)
    assert sending.result() == len(more)


def test_full_direction_does_not_hold_up_the_other(net):
    client, server = net.pair()
    fill(client)
    assert_carries(server, client, 512 * KIB)


def test_both_directions_resume_after_both_were_full(net):
    client, server = net.pair()
    from_client, from_server = fill(client), fill(server)
    assert_same(receive(server, len(from_client)), from_client)
    assert_same(receive(client, len(from_server)), from_server)
    assert_connected(client, server)


def test_poll_follows_unread_data(net):
    client, server = net.pair()
    assert poll(server, READ_WRITE, 0) == select.POLLOUT
    polling = Background(poll, server, select.POLLIN).asleep()
    client.sendall(b"xy")
    assert polling.result() == select.POLLIN
    assert server.recv(1) == b"x"
    assert poll(server, READ_WRITE, 0) == READ_WRITE
    assert server.recv(1) == b"y"
    assert poll(server, READ_WRITE, 0) == select.POLLOUT


def test_edge_triggered_epoll_reports_each_arrival(net):
    client, server = net.pair()
    epoll = net.enter_context(select.epoll())
    epoll.register(server, select.EPOLLIN | select.EPOLLET)
    for _ in range(3):
        client.sendall(b"x")
        assert epoll.poll(PATIENCE) == [(server.fileno(), select.EPOLLIN)]
        assert server.recv(2) == b"x"
        assert epoll.poll(0) == []


def test_epoll_reports_room_after_eagain(net):
    client, server = net.pair()
    sent = fill(client)
    epoll = net.enter_context(select.epoll())
    epoll.register(client, select.EPOLLOUT | select.EPOLLET)
    assert epoll.poll(0) == []
    assert_same(receive(server, len(sent)), sent)
    assert epoll.poll(PATIENCE) == [(client.fileno(), select.EPOLLOUT)]
    assert client.send(b"x", socket.MSG_DONTWAIT) == 1


def test_threads_sharing_a_socket_lose_nothing(net):
    client, server = net.pair()

    def send_all_of(letter):
        for _ in range(50):
            client.sendall(letter * 1000)

    letters = [b"a", b"b", b"c", b"d"]
    senders = [Background(send_all_of, letter) for letter in letters]
    received = receive(server, 4 * 50_000)
    for sender in senders:
        sender.result()
    assert [received.count(letter) for letter in letters] == [50_000] * 4
