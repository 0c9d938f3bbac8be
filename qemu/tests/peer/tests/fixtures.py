# SPDX-License-Identifier: GPL-2.0
"""Joins the peer, on host b, to sluice sockets on host a. A plugin for the protocol suites."""

from functools import partial

import pytest

from network import B0, inside
from peer.host import USUAL, PeerHost


@pytest.fixture
def peers(sluice):
    with PeerHost(B0, partial(inside, "b")) as host:
        yield host


@pytest.fixture
def dial(sluice, peers):
    """The peer connects. Returns its end and sluice's."""

    def connect(hello=USUAL):
        listener = sluice.listener()
        return peers.connect(listener, hello), sluice.accept(listener)

    return connect


@pytest.fixture(params=["peer connects", "peer accepts"])
def meet(request, sluice, peers, dial):
    """Like `dial`, but runs the test in both roles."""

    def accept(hello=USUAL):
        client = sluice.socket("a")
        return peers.accept(client, hello), client

    return dial if request.param == "peer connects" else accept
