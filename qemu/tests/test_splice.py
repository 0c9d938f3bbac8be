# SPDX-License-Identifier: GPL-2.0
"""Bytes that come from files and pipes, and go to them."""

import os
import random

from checks import KIB, assert_same, receive
from waiting import Background


def test_sendfile_from_beyond_four_gibibytes(net, tmp_path):
    client, server = net.pair()
    payload, offset = random.randbytes(150 * KIB), (4 << 30) + 123
    with (tmp_path / "sparse").open("w+b", buffering=0) as file:
        os.pwrite(file.fileno(), payload, offset)
        sending = Background(os.sendfile, client.fileno(), file.fileno(), offset, len(payload))
        assert_same(receive(server, len(payload)), payload)
        assert sending.result() == len(payload)


def test_splice_into_a_pipe_and_out_of_it(net):
    client, server = net.pair()
    out_of_pipe, into_pipe = os.pipe()
    net.callback(os.close, out_of_pipe)
    net.callback(os.close, into_pipe)
    client.sendall(b"there and back")
    assert os.splice(server.fileno(), into_pipe, KIB) == 14
    assert os.splice(out_of_pipe, server.fileno(), KIB) == 14
    assert client.recv(KIB) == b"there and back"
