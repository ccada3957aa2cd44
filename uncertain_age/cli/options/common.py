"""Value types and options that several commands share."""

import argparse
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from uncertain_age.kaldi.options import parse_bool

T = TypeVar("T")


def number(kind: Callable[[str], T], fits: Callable[[T], bool], wanted: str) -> Callable[[str], T]:
    """An option's type, whose refusal says what is `wanted`."""

    def parse(text: str) -> T:
        with suppress(ValueError):
            if fits(value := kind(text)):
                return value
        raise argparse.ArgumentTypeError(f"expected {wanted}, not {text!r}")

    return parse


positive_integer = number(int, lambda n: 0 < n < 2**31, "a whole number above 0")
natural_number = number(int, lambda n: 0 <= n < 2**32, "a whole number from 0")
probability = number(float, lambda p: 0 < p < 1, "a number between 0 and 1, such as 0.9")


def add_command(commands: Any, name: str, handler: str, summary: str) -> argparse.ArgumentParser:
    description = f"{summary[0].upper()}{summary[1:]}."
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=summary, description=description, allow_abbrev=False
    )
    parser.set_defaults(handler=handler)
    return parser


def add_paths(parser: argparse.ArgumentParser, *names: str) -> None:
    for name in names:
        parser.add_argument(name, type=Path, metavar=name.upper())


def add_switch(parser: argparse.ArgumentParser, name: str, summary: str, on: bool = False) -> None:
    summary += f" (default: {str(on).lower()})"
    switch = number(parse_bool, lambda _: True, "true or false")
    parser.add_argument(name, type=switch, default=on, metavar="true|false", help=summary)


def add_jobs(parser: argparse.ArgumentParser, meaning: str, default: int | None) -> None:
    parser.add_argument("--nj", type=positive_integer, default=default, metavar="N", help=meaning)
    parser.add_argument("--cmd", default="uncertain-age launch", help="launcher, such as run.pl")
    parser.add_argument("--job", type=positive_integer, help=argparse.SUPPRESS)
    parser.add_argument("--pending", help=argparse.SUPPRESS)


def add_system(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--system", default="paper", help="name in conf/, or a YAML file")
    parser.add_argument(
        "--conf-dir", type=Path, action="append", metavar="DIR",
        help="where systems and option files are (default: conf); the last one given wins",
    )  # fmt: skip


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", choices=("auto", "cpu", "cuda"), default="auto", help="cuda asks for --gpu 1"
    )
    parser.add_argument(
        "--num-threads", type=positive_integer, default=1, metavar="N", help="for each job"
    )
