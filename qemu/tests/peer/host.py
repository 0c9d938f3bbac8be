# SPDX-License-Identifier: GPL-2.0
"""Makes the peer's endpoints on one host, and takes them through the handshake."""

import socket
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack
from threading import Thread

from .connection import Connection
from .verbs import PATIENCE, Endpoint, Event
from .wire import Hello

USUAL = Hello()


class PeerHost(ExitStack):
    """`visit` moves the calling thread to the host, which has that `address`."""

    def __init__(self, address: str, visit: Callable[[], AbstractContextManager[None]]) -> None:
        super().__init__()
        self.address, self.visit = address, visit

    def endpoint(self, request: Event | None = None) -> Endpoint:
        endpoint = Endpoint(request)
        self.callback(endpoint.close)
        return endpoint

    def request(
        self, listener: socket.socket, data: bytes, queues: Hello = USUAL
    ) -> tuple[Endpoint, Event]:
        """Asks for a connection with any private data, and returns what came of it."""
        with self.visit():
            endpoint = self.endpoint()
            endpoint.resolve(*listener.getsockname())
            endpoint.create_queues(queues.buffers, queues.buffer_size)
            return endpoint, endpoint.connect(data)

    def be_called_by(self, client: socket.socket) -> tuple[Endpoint, Hello, Future[int]]:
        """Returns the request, still unanswered, and the errno that `connect` will end with."""
        with self.visit():
            listener = self.endpoint()
            address = listener.listen(self.address)
        outcome: Future[int] = Future()
        Thread(target=lambda: outcome.set_result(client.connect_ex(address)), daemon=True).start()
        request = listener.expect("CONNECT_REQUEST")
        return self.endpoint(request), Hello.unpack(request.data), outcome

    def connect(self, listener: socket.socket, hello: Hello = USUAL) -> Connection:
        endpoint, reply = self.request(listener, hello.pack(), hello)
        assert reply.name == "ESTABLISHED", reply
        connection = Connection(endpoint, hello, Hello.unpack(reply.data))
        connection.greet()
        return connection

    def accept(self, client: socket.socket, hello: Hello = USUAL) -> Connection:
        endpoint, theirs, outcome = self.be_called_by(client)
        endpoint.create_queues(hello.buffers, hello.buffer_size)
        endpoint.accept(hello.pack())
        endpoint.expect("ESTABLISHED")
        connection = Connection(endpoint, hello, theirs)
        connection.wait(lambda: connection.frames_received, "the greeting")
        error = outcome.result(PATIENCE)
        assert error == 0, f"connect failed with errno {error}"
        return connection
