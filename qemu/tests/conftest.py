# SPDX-License-Identifier: GPL-2.0
"""Fixtures for the tests that run inside a guest."""

import signal
import socket

import pytest

pytest.register_assert_rewrite("checks")

import module  # noqa: E402
from network import IPPROTO_SLUICE, Network  # noqa: E402
from waiting import eventually  # noqa: E402

TEST_SECONDS = 90


@pytest.fixture(autouse=True)
def signals(request):
    """Ends a test that blocks for good, and lets SIGUSR1 interrupt a system call."""
    marker = request.node.get_closest_marker("time_limit")
    seconds = marker.args[0] if marker else TEST_SECONDS
    signal.signal(signal.SIGUSR1, lambda *_: None)
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"still running after {seconds} s"))
    signal.alarm(seconds)
    yield
    signal.alarm(0)


@pytest.fixture(autouse=True)
def module_left_as_found(signals, request):
    """Compares with the start, zero unless a test failed, so that only the culprit is blamed."""
    parameters, before = module.parameters(), module.stats()
    yield
    now = module.parameters()
    module.set_parameters(**{name: old for name, old in parameters.items() if now[name] != old})
    for gauge in ("connections", "buffer_bytes", "strict_mappings"):
        eventually(lambda g=gauge: module.stat(g) <= before[g], f"{gauge} to fall back")
    assert module.stat("strict_violations") <= before["strict_violations"]
    if not request.node.get_closest_marker("refuses_posts"):
        assert module.stat("post_failures") <= before["post_failures"]


@pytest.fixture
def sluice(module_left_as_found):
    with Network(IPPROTO_SLUICE) as network:
        yield network


@pytest.fixture(
    params=[
        pytest.param(socket.IPPROTO_TCP, id="tcp", marks=pytest.mark.rxe_only),
        pytest.param(IPPROTO_SLUICE, id="sluice"),
    ]
)
def net(request, module_left_as_found):
    """Runs a test over TCP too, which shows that what it expects is what TCP does."""
    with Network(request.param) as network:
        yield network
