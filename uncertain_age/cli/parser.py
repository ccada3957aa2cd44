"""The parser of `uncertain-age`."""

import argparse

from uncertain_age import __version__
from uncertain_age.cli.options import age, data, features, monitor
from uncertain_age.cli.options.common import (
    add_command,
    add_paths,
)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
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
