# SPDX-License-Identifier: GPL-2.0
"""Nothing waits for ever on a stalled peer, a vanished device or a spent limit."""

import errno
import os
import select
import socket
import struct
import time

import module
from checks import KIB, assert_carries, assert_connected, assert_same, fails_with, fill, receive
from network import A1, run_on
from waiting import Background, eventually, poll


def set_linger(sock, seconds):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, seconds))


def test_linger_of_zero_resets(net):
    client, server = net.pair()
    set_linger(client, 0)
    client.close()
    with fails_with(errno.ECONNRESET):
        server.recv(1)


def test_lingering_close_waits_for_the_reader(net):
    client, server = net.pair()
    sent = fill(client)
    set_linger(client, 60)
    closing = Background(client.close)
    time.sleep(0.5)
    assert not closing.future.done()
    assert_same(receive(server, len(sent) + 1), sent)
    closing.result()


def test_killed_process_does_not_linger(net):
    client, server = net.pair()
    sent = fill(client)
    set_linger(client, 600)
    holder = net.start("b", ["sleep", "600"], stdin=client)
    client.close()
    holder.kill()
    eventually(lambda: holder.poll() is not None, "the process to end")
    assert_same(receive(server, len(sent) + 1), sent)


def test_closed_socket_waits_for_a_slow_reader_but_not_for_a_stopped_one(sluice):
    module.set_parameters(send_buffer=64 * KIB, receive_window=64 * KIB, close_timeout_ms=3000)
    client, server = sluice.pair()
    assert_carries(client, server, 64 * KIB)
    fill(client)
    client.close()
    for _ in range(16):
        assert len(server.recv(100)) == 100
        time.sleep(0.25)
    assert poll(server, select.POLLERR, 0) == 0
    assert poll(server, select.POLLERR) & select.POLLERR


def test_shutdown_wakes_a_send_that_sleeps_in_the_budget(sluice):
    module.set_parameters(sq_depth=7, rq_depth=64, send_buffer=64 * KIB)
    client, server = sluice.pair()
    assert_connected(client, server)
    module.set_parameters(strict_hold=1)
    sending = Background(client.send, bytes(256 * KIB))
    eventually(lambda: "SendQueueBudget" in sending.proc("stack"), "a sleep in the budget")
    client.shutdown(socket.SHUT_WR)
    sent = sending.result()
    module.set_parameters(strict_hold=0)
    assert len(receive(server, 256 * KIB)) == sent


def test_requests_beyond_the_backlog_wait_their_turn(sluice):
    listener = sluice.listener()
    listener.listen(0)
    calls = [Background(sluice.connect, listener.getsockname()) for _ in range(4)]
    eventually(lambda: any(call.future.done() for call in calls), "the first to connect")
    time.sleep(0.5)
    assert sum(call.future.done() for call in calls) == 1
    servers = [sluice.accept(listener) for _ in calls]
    clients = [call.result() for call in calls]
    assert {end.getpeername() for end in servers} == {end.getsockname() for end in clients}


def test_connections_beyond_the_limit_are_refused(sluice):
    listener = sluice.listener()
    client, server = sluice.pair(listener)
    module.set_parameters(max_connections=2)
    with fails_with(errno.ENOBUFS):
        sluice.connect(listener.getsockname())
    module.set_parameters(max_connections=3)
    with fails_with(errno.ECONNREFUSED):
        sluice.connect(listener.getsockname())
    assert_connected(client, server)


def test_listener_on_loopback_is_out_of_the_fabrics_reach(sluice):
    port = sluice.listener("127.0.0.1").getsockname()[1]
    with fails_with(errno.ECONNREFUSED):
        sluice.connect((A1, port))


def test_device_removal_needs_no_help_from_the_application(sluice):
    listener = sluice.listener(A1)
    sluice.socket("a").bind((A1, 0))
    client, server = sluice.pair(listener)
    assert_carries(client, server, 128 * KIB)
    client.sendall(b"arrived")
    poll(server, select.POLLIN)
    accepting = Background(listener.accept).asleep()
    reading = Background(client.recv, 1).asleep()

    provider = os.environ["SLUICE_PROVIDER"]
    sluice.callback(run_on, "a", f"rdma link add rdma_a1 type {provider} netdev a1")
    run_on("a", "rdma link delete rdma_a1")

    with fails_with(errno.ENODEV):
        accepting.result()
    assert server.recv(100) == b"arrived"
    with fails_with(errno.ENODEV, errno.ECONNRESET):
        server.recv(1)
    # The peer hears of it, or else finds out by sending.
    Background(client.send, b"x")
    with fails_with(errno.ECONNRESET, errno.ETIMEDOUT):
        reading.result()
