"""Value types and options that several commands share."""

import argparse
from pathlib import Path
from typing import Any

from uncertain_age.kaldi.options import parse_bool


def positive_integer(text: str) -> int:
    if (value := int(text)) < 1:
        raise ValueError(text)
    return value


def natural_number(text: str) -> int:
    return positive_integer(str(int(text) + 1)) - 1


def probability(text: str) -> float:
    if not 0 < (value := float(text)) < 1:
        raise ValueError(text)
    return value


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
    parser.add_argument(name, type=parse_bool, default=on, metavar="true|false", help=summary)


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
