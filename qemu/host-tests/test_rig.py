# SPDX-License-Identifier: GPL-2.0
"""qemu/run itself, on the stock kernel and without the module."""

import os
import random
import select
import subprocess
from pathlib import Path

import pytest

RUN = ["qemu/run", "--kernel", "stock"]
WITHOUT_MODULE = os.environ | {"SLUICE_MODULE": "none"}


def run(*arguments, stdin=b""):
    return subprocess.run([*RUN, *arguments], env=WITHOUT_MODULE, input=stdin, capture_output=True)


@pytest.fixture(scope="module", autouse=True)
def kernel():
    """Also fills the caches, whose progress reports would appear on stderr."""
    subprocess.run([*RUN, "--", "true"], env=WITHOUT_MODULE, input=b"", check=True)
    return Path(subprocess.check_output(["scripts/kernel", "stock"], text=True).strip())


def test_arguments_streams_share_and_status_are_passed_on(tmp_path):
    arguments = ["two words", "", "it's", '"$HOME"', "*", "line\nbreak", "--kernel"]
    data = random.randbytes(1 << 20)
    script = """
        printf '%s\\0' "$@" >/mnt/arguments
        cat
        printf 'to stderr\\r\\n' >/dev/stderr
        echo '<3>harmless kernel message' >/dev/kmsg
        sleep 1000 &
        exit 42
    """
    guest = run("--share", tmp_path, "--", "sh", "-c", script, "sh", *arguments, stdin=data)
    assert (guest.returncode, guest.stderr) == (42, b"to stderr\r\n")
    assert guest.stdout == data
    assert (tmp_path / "arguments").read_text().split("\0")[:-1] == arguments


def test_kernel_warning_fails_a_command_that_succeeded(kernel, tmp_path):
    release = next((kernel / "lib/modules").iterdir()).name
    options = [f"KERNELRELEASE={release}", "CONFIG_DEBUG_INFO_BTF_MODULES="]
    paths = [f"M={Path(__file__).parent / 'warn'}", f"MO={tmp_path}"]
    subprocess.run(["make", "-s", "-C", kernel / "build", *paths, *options], check=True)
    guest = run("--share", tmp_path, "--", "sh", "-c", "insmod /mnt/warn.ko && echo loaded")
    assert (guest.returncode, guest.stdout) == (125, b"loaded\n")
    assert b"this module warns on purpose" in guest.stderr


def test_panic_fails():
    guest = run("--", "sh", "-c", "echo c >/proc/sysrq-trigger")
    assert guest.returncode == 125
    assert b"sysrq triggered crash" in guest.stderr


def test_hung_guest_times_out_and_shows_where_its_tasks_are():
    guest = run("--timeout", "5", "--", "sleep", "1000")
    assert guest.returncode == 124
    _, _, stack = guest.stderr.partition(b"task:sleep")
    assert b"nanosleep" in stack


def test_killing_the_run_ends_qemu():
    command = [*RUN, "--", "sh", "-c", "echo up; sleep 1000"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=WITHOUT_MODULE, **pipes) as process:
        assert process.stdout.readline() == b"up\n"
        qemu = int(subprocess.check_output(["pgrep", "--parent", str(process.pid), "qemu"]))
        with open(os.pidfd_open(qemu)) as ended:
            process.kill()
            assert select.select([ended], [], [], 30)[0] == [ended]


@pytest.mark.parametrize(
    "arguments",
    [["--kernel", "other"], ["--provider", "mlx5"], ["--share", "/absent"], ["--fast"]],
    ids=" ".join,
)
def test_bad_option_is_named(arguments):
    guest = run(*arguments, "--", "true")
    assert guest.returncode == 1
    assert arguments[0].encode() in guest.stderr
