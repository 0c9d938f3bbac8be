# SPDX-License-Identifier: GPL-2.0
"""Sockets on the guest's two hosts, and ways to disturb the links between them."""

import contextlib
import os
import socket
import subprocess

IPPROTO_SLUICE = 253
A0, B0 = "192.0.2.1", "192.0.2.2"
A1, B1 = "198.51.100.1", "198.51.100.2"
A0_V6, B0_V6 = "2001:db8::1", "2001:db8::2"


def family_of(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


@contextlib.contextmanager
def inside(host):
    """Moves the calling thread to that host for a while."""
    with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{host}") as there:
        os.setns(there, os.CLONE_NEWNET)
        try:
            yield
        finally:
            os.setns(home, os.CLONE_NEWNET)


def run_on(host, command):
    with inside(host):
        subprocess.run(command.split(), check=True)


def on_its_host(method):
    def call(self, *arguments):
        with inside(self.host):
            return method(self, *arguments)

    return call


class HostSocket(socket.socket):
    """Calls from its own host, because siw listens and connects in the caller's namespace."""

    listen = on_its_host(socket.socket.listen)
    connect = on_its_host(socket.socket.connect)
    connect_ex = on_its_host(socket.socket.connect_ex)


class Network(contextlib.ExitStack):
    """Makes sockets of one protocol, and undoes everything it did when the test ends."""

    def __init__(self, protocol):
        super().__init__()
        self.protocol = protocol

    def own(self, sock):
        self.enter_context(sock)
        self.callback(self.wake_sleepers, sock)
        return sock

    @staticmethod
    def wake_sleepers(sock):
        with contextlib.suppress(OSError):
            sock.shutdown(socket.SHUT_RDWR)

    def socket(self, host, family=socket.AF_INET):
        with inside(host):
            sock = HostSocket(family, socket.SOCK_STREAM, self.protocol)
        sock.host = host
        if self.protocol == socket.IPPROTO_TCP:
            # TCP would go on growing its buffers while a test tries to fill them.
            for option in (socket.SO_SNDBUF, socket.SO_RCVBUF):
                sock.setsockopt(socket.SOL_SOCKET, option, 65536)
        return self.own(sock)

    def listener(self, address=A0, port=0, host="a"):
        sock = self.socket(host, family_of(address))
        sock.bind((address, port))
        sock.listen(16)
        return sock

    def unused_address(self):
        with self.listener() as listener:
            return listener.getsockname()

    def connect(self, address):
        sock = self.socket("b", family_of(address[0]))
        sock.connect(address)
        return sock

    def accept(self, listener):
        return self.own(listener.accept()[0])

    def pair(self, listener=None):
        """A connection's two ends: the client on host b and the server on host a."""
        listener = listener or self.listener()
        return self.connect(listener.getsockname()), self.accept(listener)

    def start(self, host, command, **options):
        with inside(host):
            process = self.enter_context(subprocess.Popen(command, **options))
        self.callback(process.kill)
        return process

    def drop_packets_to_a(self):
        run_on("a", "tc qdisc add dev a0 ingress")
        self.callback(run_on, "a", "tc qdisc del dev a0 ingress")
        run_on("a", "tc filter add dev a0 ingress matchall action drop")

    def delay_packets_to_a(self, milliseconds):
        run_on("b", f"tc qdisc add dev b0 root netem delay {milliseconds}ms")
        self.callback(run_on, "b", "tc qdisc del dev b0 root")
