# SPDX-License-Identifier: GPL-2.0
"""Builds and loads verbs.c. Run as a program, it builds ahead, which spares a slow guest that."""

import ctypes
import functools
import hashlib
import os
import subprocess
import tempfile
from ctypes import c_char_p, c_int, c_size_t, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from pathlib import Path

SOURCE = Path(__file__).resolve().with_name("verbs.c")
BUILD = SOURCE.parents[3] / "build/peer"

# What each function takes after the endpoint.
ARGUMENTS: dict[str, list[type]] = {
    "open": [c_void_p],
    "free": [],
    "listen": [c_uint32],
    "resolve_address": [c_uint32, c_uint16],
    "resolve_route": [],
    "take_event": [c_void_p],
    "create_queues": [c_uint32, c_uint32, c_void_p, c_size_t],
    "expose": [c_void_p, c_size_t, c_void_p],
    "connect": [c_char_p, c_uint8],
    "accept": [c_char_p, c_uint8],
    "reject": [c_char_p, c_uint8],
    "disconnect": [],
    "post_receive": [c_uint64, c_size_t, c_uint32],
    "post": [c_uint64, c_size_t, c_uint32, c_int, c_uint64, c_uint32],
    "take_completion": [c_void_p],
}


def file_name() -> str:
    return f"verbs-{hashlib.sha256(SOURCE.read_bytes()).hexdigest()[:16]}.so"


def build_in(directory: Path) -> Path:
    target = directory / file_name()
    if not target.exists():
        directory.mkdir(parents=True, exist_ok=True)
        # Renamed into place, since the runs for both providers may build at once.
        draft = target.with_suffix(f".{os.urandom(4).hex()}")
        options = ["-shared", "-fPIC", "-Wall", "-Werror", "-o", str(draft)]
        subprocess.run(["gcc", *options, SOURCE, "-lrdmacm", "-libverbs"], check=True)
        draft.rename(target)
    return target


@functools.cache
def load() -> ctypes.CDLL:
    path = BUILD / file_name()
    if not path.exists():
        # A guest cannot write to the checkout.
        path = build_in(Path(tempfile.mkdtemp()))
    library = ctypes.CDLL(str(path))
    for name, arguments in ARGUMENTS.items():
        getattr(library, f"peer_{name}").argtypes = [c_void_p, *arguments]
    library.peer_new.restype = c_void_p
    library.peer_free.restype = None
    return library


if __name__ == "__main__":
    build_in(BUILD)
