# SPDX-License-Identifier: GPL-2.0
"""Runs QEMU for qemu/run: passes on the guest's streams and status, and watches its kernel."""

import argparse
import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time

TIMED_OUT = 124
GUEST_FAILED = 125
BOOT_SECONDS = 400

STARTED = re.compile(r"guest started\n")
FINISHED = re.compile(r"(?m)^.*guest finished: status (\d+) stdout (\d+) stderr (\d+)\n")
KERNEL_REPORT = re.compile(
    r"^(\[[^]\n]*\])+ ("
    r"WARNING:|BUG[: ]|kernel BUG|Oops|Kernel panic|UBSAN:|-+\[ cut here|rust_kernel: panicked"
    r"|INFO: (task .* blocked|trying to register non-static key)|rcu: INFO: .*stall"
    r"|watchdog: BUG|kmemleak: \d+ new suspected|unregister_netdevice: waiting"
    r")",
    re.MULTILINE,
)
TASK = re.compile(r"^[^\n]* task:.*?</TASK>\n", re.MULTILINE | re.DOTALL)
IDLE_KERNEL_THREAD = re.compile(r"state:[IS] .* ppid:[02] ")
STACK_NOISE = re.compile(
    r"^.*\]( +\? | R(?!IP: 0010)\w\w: | +</?TASK>| Call Trace:).*\n", re.MULTILINE
)


def say(message: str) -> None:
    print(f"sluice: {message}", file=sys.stderr, flush=True)


class Console:
    """The serial port, which carries the kernel's log one way and SysRq keys the other."""

    def __init__(self, port: socket.socket) -> None:
        self.port = port
        self.text = ""
        self.closed = False

    def wait_for(self, pattern: re.Pattern[str], seconds: float | None) -> re.Match[str] | None:
        deadline = None if seconds is None else time.monotonic() + seconds
        unsearched = 0
        while not (match := pattern.search(self.text, unsearched)):
            unsearched = self.text.rfind("\n") + 1
            if deadline is not None:
                if (left := deadline - time.monotonic()) <= 0:
                    break
                self.port.settimeout(left)
            try:
                data = self.port.recv(65536)
            except TimeoutError:
                break
            except ConnectionResetError:
                data = b""
            if not data:
                self.closed = True
                break
            self.text += data.decode(errors="replace").replace("\r", "")
        return match

    def sysrq(self, key: str) -> str:
        """Returns what the kernel prints for that key."""
        self.text = ""
        # QEMU turns Ctrl-A b into a break. The help text, for "h", marks the end.
        for pressed in ("8", key, "h"):
            self.port.sendall(b"\x01b" + pressed.encode())
            time.sleep(0.2)
        end = self.wait_for(re.compile(r".*sysrq: HELP.*\n"), 60)
        return self.text[: end.start()] if end else self.text


class Output:
    """Copies one of the guest's output streams to a descriptor of ours."""

    def __init__(self, port: socket.socket, descriptor: int) -> None:
        self.copied: float = 0
        self.progress = threading.Condition()
        threading.Thread(target=self.copy, args=(port, descriptor), daemon=True).start()

    def copy(self, port: socket.socket, descriptor: int) -> None:
        try:
            while data := port.recv(65536):
                unwritten = data
                while unwritten:
                    unwritten = unwritten[os.write(descriptor, unwritten) :]
                self.advance(len(data))
        except BrokenPipeError:
            os._exit(128 + signal.SIGPIPE)
        finally:
            self.advance(float("inf"))

    def advance(self, count: float) -> None:
        with self.progress:
            self.copied += count
            self.progress.notify()

    def wait_for(self, count: float) -> None:
        with self.progress:
            self.progress.wait_for(lambda: self.copied >= count)


def copy_input(port: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := os.read(0, 65536):
            port.sendall(data)
    with contextlib.suppress(OSError):
        port.shutdown(socket.SHUT_WR)


def start(qemu: list[str], terminal: bool) -> tuple[subprocess.Popen[bytes], list[socket.socket]]:
    """Returns QEMU and our ends of its console, stdin, stdout and stderr."""
    command = ["setpriv", "--pdeathsig", "KILL", *qemu, "-device", "virtio-serial-pci,max_ports=4"]
    ours, theirs = zip(*(socket.socketpair() for _ in range(4)), strict=True)
    console, *streams = descriptors = [end.fileno() for end in theirs]
    command += ["-chardev", f"socket,id=log,fd={console},mux=on", "-serial", "chardev:log"]
    for name, descriptor in zip(("stdin", "stdout", "stderr"), streams, strict=True):
        command += ["-chardev", f"socket,id={name},fd={descriptor}"]
        command += ["-device", f"virtserialport,chardev={name},name={name}"]
    if terminal:
        command += ["-chardev", "stdio,id=tty,signal=off", "-device", "virtconsole,chardev=tty"]
    # QEMU announces its own termination on stderr, which belongs to the guest.
    process = subprocess.Popen(
        command,
        pass_fds=descriptors,
        stdin=None if terminal else subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    for end in theirs:
        end.close()
    return process, list(ours)


def show_tasks(console: Console) -> None:
    say("its running and blocked tasks:")
    for task in TASK.findall(console.sysrq("t")):
        if not IDLE_KERNEL_THREAD.search(task):
            sys.stderr.write(STACK_NOISE.sub("", task))
    sys.stderr.write(STACK_NOISE.sub("", console.sysrq("l")))


def show_log(log: str) -> bool:
    """Shows the log from just before the kernel's first report, if there is one."""
    report = KERNEL_REPORT.search(log)
    if report:
        context = log[: report.start()].splitlines(keepends=True)[-10:]
        sys.stderr.write("".join(context) + FINISHED.sub("", log[report.start() :]))
    return report is not None


def supervise(qemu: list[str], timeout: int, terminal: bool) -> int:
    process, (port, stdin, stdout, stderr) = start(qemu, terminal)
    console, outputs = Console(port), [Output(stdout, 1), Output(stderr, 2)]
    if not terminal:
        threading.Thread(target=copy_input, args=(stdin,), daemon=True).start()

    try:
        started = console.wait_for(STARTED, BOOT_SECONDS)
        finished = console.wait_for(FINISHED, timeout or None) if started else None
        log = console.text
        if finished:
            for output, count in zip(outputs, finished.groups()[1:], strict=True):
                output.wait_for(int(count))
        elif not console.closed:
            if not show_log(log) and not started:
                sys.stderr.write("".join(log.splitlines(keepends=True)[-40:]))
            say(f"the guest timed out after {timeout} s" if started else "the guest did not boot")
            show_tasks(console)
            return TIMED_OUT
    finally:
        process.terminate()
        _, complaints = process.communicate()

    if not finished:
        for output in outputs:
            output.wait_for(float("inf"))
        if not show_log(log):
            sys.stderr.write("".join(log.splitlines(keepends=True)[-40:]))
        sys.stderr.write(complaints.decode(errors="replace"))
        say("the guest died before its command finished")
        return GUEST_FAILED
    if show_log(log):
        say(f"the guest's kernel reported a problem; the command's status was {finished[1]}")
        return GUEST_FAILED
    return int(finished[1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timeout", type=int, required=True, help="in seconds; 0 for none")
    parser.add_argument("--terminal", action="store_true", help="give the guest our terminal")
    parser.add_argument("qemu", nargs="+")
    arguments = parser.parse_args()
    # In the background, reading the terminal then fails instead of stopping us.
    signal.signal(signal.SIGTTIN, signal.SIG_IGN)
    try:
        return supervise(arguments.qemu, arguments.timeout, arguments.terminal)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main())
