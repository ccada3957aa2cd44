"""The parser of `uncertain-age`."""

import argparse
import difflib
import re
from collections.abc import Iterable
from typing import Any, NoReturn

from uncertain_age import __version__
from uncertain_age.cli.options import age, data, features, monitor
from uncertain_age.cli.options.common import add_command, add_paths
from uncertain_age.errors import UsageError

_NO_COMMAND = re.compile(r"argument (?:COMMAND|ACTION): invalid choice: '(.*)' \(choose from (.*)")


class _Parser(argparse.ArgumentParser):
    """Wrong usage gets one line, with the name that was probably meant."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        words = list(args)
        # As a path it would mean this folder. A step's own --cmd may be overridden later.
        if any(not word and words[n - 1] != "--cmd" for n, word in enumerate(words)):
            self.error("an argument is empty; is a shell variable unset?")
        for n, word in enumerate(words if not self._subparsers else ()):
            if word == "--":
                break
            name, equals, value = word.partition("=")
            if re.fullmatch(r"--\S+", name):
                name = name.replace("_", "-")  # as Kaldi takes --mfcc_config for --mfcc-config
                words[n] = name + equals + value
                # Else the value of a misspelt option is taken for an input, and blamed.
                if name not in self._option_string_actions:
                    self.error(f"no option {name}{_meant(name, self._option_string_actions)}")
        parsed, rest = super().parse_known_args(words, namespace)
        while "inputs" in vars(parsed) and rest and not rest[0].startswith("-"):
            parsed.inputs.append(rest.pop(0))  # argparse takes none that follow an option
        return parsed, rest

    def error(self, message: str) -> NoReturn:
        if found := _NO_COMMAND.fullmatch(message):
            known = re.findall(r"[\w-]+", found[2])
            message = f"no command {found[1]}{_meant(found[1], known)}"
        raise UsageError(f"{message}; see {self.prog} --help")


def _meant(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word.lower(), known, 1)
    return f" (did you mean {close[0]}?)" if close else ""


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        "uncertain-age", description="Age from speech, with its uncertainty.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for group in (data, features, age, monitor):
        group.add_commands(commands)
    for name, where in (("launch", "on this machine"), ("slurm", "through Slurm's sbatch")):
        launch = add_command(commands, name, "", f"run Kaldi-style array jobs {where}")
        launch.usage = "%(prog)s [--name value]... [JOB=1:N] LOG COMMAND..."
    p = add_command(commands, "install-recipe", "install:install", "add age/ to a Kaldi recipe")
    add_paths(p, "egs_dir")
    return parser
