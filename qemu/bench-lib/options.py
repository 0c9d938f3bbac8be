# SPDX-License-Identifier: GPL-2.0
"""The command line, which the host and the guest both parse."""

import argparse
import re
from dataclasses import dataclass, replace

from cases import DEFAULT_CASES, Case
from transports import TRANSPORTS

# A profile needs more samples than a case of the default length gives.
PROFILE_LENGTHENING = 5


@dataclass(frozen=True)
class Options:
    transports: list[str]
    cases: list[Case]
    repeat: int
    parameters: dict[str, str]
    verify: str
    wall_clock: bool
    profile: bool


def case(text: str) -> Case:
    try:
        return Case.parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def parameter(text: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"(\w+)=(.+)", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not like sq_depth=7")
    return match[1], match[2]


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="qemu/bench",
        description="Measures sluice beside other RDMA transports, in a guest on the perf kernel.",
        epilog="--transport, --case and --param can be given more than once.",
    )
    add = parser.add_argument
    add("-t", "--transport", action="append", choices=TRANSPORTS, help="default: all")
    add(
        "-c",
        "--case",
        action="append",
        type=case,
        metavar="PATTERN:SIZE[:COUNT]",
        help=f"default: {', '.join(case.name for case in DEFAULT_CASES)}",
    )
    add("-r", "--repeat", type=positive, metavar="N", help="take the median of N runs (default: 3)")
    add(
        "-p",
        "--param",
        action="append",
        type=parameter,
        default=[],
        metavar="NAME=VALUE",
        help="set a parameter of the module",
    )
    add(
        "--verify",
        choices=["stamps", "every-byte"],
        default="stamps",
        help="how much of each message a socket's receiver checks (default: stamps)",
    )
    add("--wall-clock", action="store_true", help="measure time instead of instructions")
    add("--profile", action="store_true", help="list the costliest functions of one --case")
    return parser


def parse(arguments: list[str]) -> Options:
    given = parser().parse_args(arguments)
    transports = given.transport or (["sluice"] if given.profile else TRANSPORTS)
    cases = given.case or DEFAULT_CASES
    if len({case.name for case in cases}) < len(cases):
        parser().error("the same pattern and size is given twice")
    if given.profile:
        if len(cases) != 1:
            parser().error("--profile needs exactly one --case")
        cases = [replace(cases[0], count=cases[0].count * PROFILE_LENGTHENING)]
    return Options(
        transports=[name for name in TRANSPORTS if name in transports],
        cases=cases,
        repeat=given.repeat or (1 if given.profile else 3),
        parameters=dict(given.param),
        verify=given.verify,
        wall_clock=given.wall_clock,
        profile=given.profile,
    )
