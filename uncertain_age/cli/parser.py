"""Every command's options. Nothing heavy is imported, so that --help is quick."""

import argparse
import re
from pathlib import Path
from typing import Any

from uncertain_age import __version__
from uncertain_age.cli.launcher import cpu_count
from uncertain_age.kaldi.options import parse_bool

CORPORA = (
    "table",
    "speechocean762",
    "crema_d",
    "common_voice",
    "kaldi",
    "simulated",
    "sre08_10",
    "switchboard",
    "timit",
    "agevoxceleb",
)
KALDI_PROGRAMS = {
    "mfcc": "compute-mfcc-feats",
    "pitch": "compute-and-process-kaldi-pitch-feats",
    "delta": "add-deltas",
    "cmvn": "apply-cmvn-sliding",
    "vad": "compute-vad",
}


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


def recording_years(text: str) -> dict[str, int]:
    """`2008`, or `sre08=2007,sre10=2010`."""
    years: dict[str, int] = {}
    for part in text.lower().split(","):
        if not (match := re.fullmatch(r"(?:(sre08|sre10)=)?((?:19|20)\d\d)", part.strip())):
            raise ValueError(text)
        years |= dict.fromkeys([match[1]] if match[1] else ["sre08", "sre10"], int(match[2]))
    return years


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "uncertain-age", description="Age from speech, with its uncertainty.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for add in (_add_data_commands, _add_feature_commands, _add_age_commands):
        add(commands)
    for name, where in (("launch", "on this machine"), ("slurm", "through Slurm's sbatch")):
        launch = _command(commands, name, "", f"run Kaldi-style array jobs {where}")
        launch.usage = "%(prog)s [--name value]... [JOB=1:N] LOG COMMAND..."
    p = _command(commands, "install-recipe", "install:install", "add age/ to a Kaldi recipe")
    _add_paths(p, "egs_dir")
    return parser


def _command(commands: Any, name: str, handler: str, summary: str) -> argparse.ArgumentParser:
    description = f"{summary[0].upper()}{summary[1:]}."
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=summary, description=description, allow_abbrev=False
    )
    parser.set_defaults(handler=handler)
    return parser


def _add_paths(parser: argparse.ArgumentParser, *names: str) -> None:
    for name in names:
        parser.add_argument(name, type=Path, metavar=name.upper())


def _add_switch(parser: argparse.ArgumentParser, name: str, summary: str, on: bool = False) -> None:
    summary += f" (default: {str(on).lower()})"
    parser.add_argument(name, type=parse_bool, default=on, metavar="true|false", help=summary)


def _add_jobs(parser: argparse.ArgumentParser, meaning: str, default: int | None) -> None:
    parser.add_argument("--nj", type=positive_integer, default=default, metavar="N", help=meaning)
    parser.add_argument("--cmd", default="uncertain-age launch", help="launcher, such as run.pl")
    parser.add_argument("--job", type=positive_integer, help=argparse.SUPPRESS)
    parser.add_argument("--pending", help=argparse.SUPPRESS)


def _add_system(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--system", default="paper", help="name in conf/, or a YAML file")
    parser.add_argument(
        "--conf-dir", type=Path, action="append", metavar="DIR",
        help="where systems and option files are (default: conf); the last one given wins",
    )  # fmt: skip


def _add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", choices=("auto", "cpu", "cuda"), default="auto", help="cuda asks for --gpu 1"
    )
    parser.add_argument(
        "--num-threads", type=positive_integer, default=1, metavar="N", help="for each job"
    )


def _add_data_commands(commands: Any) -> None:
    p = _command(commands, "prepare", "data:prepare", "make a Kaldi data directory of a corpus")
    p.add_argument("corpus", choices=CORPORA)
    p.add_argument("--split", metavar="NAME", help="keep only this split, such as train")
    _add_switch(p, "--join-speakers", "make one recording of each speaker's clips")
    p.add_argument("--download-dir", type=Path, default=Path("downloads"), help="speechocean762's")
    p.add_argument(
        "--ages", type=Path, action="append", default=[], metavar="FILE",
        help="for sre08_10: a table of ages or years of birth; may be repeated",
    )  # fmt: skip
    p.add_argument(
        "--recording-year", type=recording_years, metavar="YEAR",
        help="for sre08_10, where tables give only births: such as sre08=2007,sre10=2010",
    )  # fmt: skip
    p.add_argument("--speakers", type=positive_integer, default=600, help="how many to simulate")
    p.add_argument(
        "paths", type=Path, nargs="+", metavar="[SOURCE] DATA_DIR",
        help="the table or corpus folder (speechocean762 is downloaded without it), and the output",
    )  # fmt: skip

    p = _command(commands, "folds", "data:folds", "split a data directory by speaker")
    p.add_argument(
        "--folds", type=positive_integer, metavar="N",
        help="cross-validate (default: the data's own train and test split if any, else 15)",
    )  # fmt: skip
    p.add_argument("--test-data", type=Path, metavar="DIR", help="test on this other directory")
    p.add_argument("--train-on", metavar="SLICE=VALUE", help="such as corpus=common_voice")
    p.add_argument("--seed", type=natural_number, default=0)
    _add_paths(p, "data_dir", "folds_dir")

    p = _command(commands, "to-lhotse", "data:to_lhotse", "write lhotse manifests, with ages")
    _add_paths(p, "data_dir", "manifest_dir")
    p = _command(commands, "from-lhotse", "data:from_lhotse", "read lhotse manifests, with ages")
    p.add_argument("manifests", type=Path, nargs="+", help="cuts, or recordings and supervisions")
    _add_paths(p, "data_dir")

    p = _command(commands, "wav", "data:wav", "write any audio file to stdout as 16-bit WAV")
    p.add_argument("--channel", type=positive_integer, metavar="N", help="counted from 1")
    _add_switch(p, "--all-channels", "instead of the one that carries the voice")
    _add_paths(p, "file")


def _add_feature_commands(commands: Any) -> None:
    p = _command(commands, "features", "features:features", "compute the paper's features")
    for part, program in KALDI_PROGRAMS.items():
        summary = f"options of {program} (default: the paper's)"
        p.add_argument(f"--{part}-config", type=Path, metavar="FILE", help=summary)
    p.add_argument("--segments", type=Path, metavar="FILE", help="cut these from the recordings")
    p.add_argument("--write-vad", metavar="WSPECIFIER", help="also write voice activity")
    p.add_argument("rspecifier", metavar="scp:WAV_SCP")
    p.add_argument("wspecifier", metavar="WSPECIFIER")

    p = _command(commands, "make-features", "features:make", "add features to a data directory")
    _add_system(p)
    _add_jobs(p, "number of jobs (default: one per core)", cpu_count())
    _add_switch(p, "--skip-bad", "list unreadable audio in utt2error and go on")
    _add_paths(p, "data_dir")


def _add_age_commands(commands: Any) -> None:
    p = _command(commands, "train", "age:train", "train an age model, or one for each fold")
    _add_system(p)
    _add_jobs(p, "most networks that train at once (default: the launcher's limit)", None)
    _add_device(p)
    p.add_argument("--precision", choices=("auto", "float32", "bfloat16"), default="auto")
    p.add_argument("--epochs", type=positive_integer, help="instead of the system's")
    p.add_argument("--seed", type=natural_number, help="instead of the system's")
    _add_paths(p, "data_dir", "model_dir")

    p = _command(commands, "score", "age:score", "predict ages, and score them if labelled")
    _add_jobs(p, "number of jobs (default: one per core, and one per fold at least)", cpu_count())
    _add_device(p)
    p.add_argument("--level", type=probability, default=0.9, help="of the intervals (0.9)")
    _add_switch(p, "--trust-features", "accept features whose options cannot be checked")
    _add_switch(p, "--report", "also write report.html", on=True)
    _add_paths(p, "model_dir", "data_dir", "out_dir")

    p = _command(commands, "report", "age:report", "write report.html from a scoring's results")
    _add_paths(p, "out_dir")
