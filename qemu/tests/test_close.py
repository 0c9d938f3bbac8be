# SPDX-License-Identifier: GPL-2.0
"""shutdown and close."""

import errno
import select
import signal
import socket

from checks import MIB, assert_carries, assert_connected, assert_same, fails_with, fill, receive
from waiting import Background, eventually, poll

HANGUP = select.POLLIN | select.POLLRDHUP


def test_half_close_ends_one_direction(net):
    client, server = net.pair()
    client.sendall(b"request")
    client.shutdown(socket.SHUT_WR)
    assert receive(server, 100) == b"request"
    assert poll(server, HANGUP) == HANGUP
    assert_carries(server, client)


def test_both_half_closes_make_a_hangup(net):
    ends = net.pair()
    for end in ends:
        end.shutdown(socket.SHUT_WR)
    for end in ends:
        assert end.recv(1) == b""
        assert poll(end, HANGUP) == HANGUP | select.POLLHUP


def test_send_after_shutdown_breaks_the_pipe(net):
    client, _ = net.pair()
    client.shutdown(socket.SHUT_WR)
    signals = []
    previous = signal.signal(signal.SIGPIPE, lambda number, _: signals.append(number))
    net.callback(signal.signal, signal.SIGPIPE, previous)
    for flags, expected in ((socket.MSG_NOSIGNAL, []), (0, [signal.SIGPIPE])):
        with fails_with(errno.EPIPE):
            client.send(b"x", flags)
        assert signals == expected


def test_unknown_shutdown_is_invalid(net):
    client, server = net.pair()
    with fails_with(errno.EINVAL):
        client.shutdown(3)
    assert_connected(client, server)


def test_shutdown_wakes_a_reader(net):
    client, _ = net.pair()
    receiving = Background(client.recv, 1).asleep()
    client.shutdown(socket.SHUT_RD)
    assert receiving.result() == b""


def test_shutdown_wakes_a_writer(net):
    client, _ = net.pair()
    fill(client)
    sending = Background(client.sendall, bytes(8 * MIB)).asleep()
    client.shutdown(socket.SHUT_WR)
    with fails_with(errno.EPIPE):
        sending.result()


def test_shutdown_wakes_accept(net):
    listener = net.listener()
    accepting = Background(listener.accept).asleep()
    listener.shutdown(socket.SHUT_RDWR)
    with fails_with(errno.EINVAL):
        accepting.result()


def test_close_wakes_the_peer_with_the_end_of_the_stream(net):
    client, server = net.pair()
    receiving = Background(server.recv, 1).asleep()
    client.close()
    assert receiving.result() == b""
    assert server.recv(1) == b""


def test_close_delivers_everything_that_was_accepted(net):
    client, server = net.pair()
    sent = fill(client)
    client.close()
    assert_same(receive(server, len(sent) + 1), sent)


def test_only_the_last_descriptor_closes(net):
    client, server = net.pair()
    copy = net.own(server.dup())
    server.close()
    assert_connected(client, copy)
    copy.close()
    assert client.recv(1) == b""


def test_close_with_unread_data_resets(net):
    client, server = net.pair()
    client.sendall(b"unread")
    assert poll(server, select.POLLIN) == select.POLLIN
    server.close()
    with fails_with(errno.ECONNRESET):
        client.recv(1)


def test_peer_closing_wakes_a_writer(net):
    client, server = net.pair()
    fill(client)
    sending = Background(client.sendall, bytes(8 * MIB)).asleep()
    server.close()
    with fails_with(errno.ECONNRESET, errno.EPIPE):
        sending.result()


def test_sending_to_a_closed_peer_fails(net):
    client, server = net.pair()
    server.close()
    assert client.recv(1) == b""
    with fails_with(errno.ECONNRESET, errno.EPIPE):
        eventually(lambda: client.sendall(b"x"), "send() to fail")
