"""Options of the commands that train and apply age models."""

import argparse
from pathlib import Path
from typing import Any

from uncertain_age.cli.launcher import cpu_count
from uncertain_age.cli.options.common import (
    add_command,
    add_device,
    add_jobs,
    add_paths,
    add_switch,
    add_system,
    natural_number,
    number,
    positive_integer,
    probability,
)

years = number(float, lambda age: 0 < age <= 120, "years, above 0 and up to 120")


def add_commands(commands: Any) -> None:
    _add_prediction(commands)
    _add_stages(commands)


def _add_model(p: argparse.ArgumentParser) -> None:
    p.add_argument("--model", type=Path, metavar="DIR", help="instead of the bundled one")
    p.add_argument("--level", type=probability, default=0.9, help="of the intervals (0.9)")
    p.add_argument(
        "--nj",
        type=positive_integer,
        default=cpu_count(),
        metavar="N",
        help="cores to use (default: all)",
    )
    p.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")


def _add_noise(p: argparse.ArgumentParser) -> None:
    p.add_argument(
        "--noise-dir", type=Path, action="append", default=[], metavar="DIR",
        help="a folder or file of sounds other than speech, to train on; may be repeated",
    )  # fmt: skip


def _add_prediction(commands: Any) -> None:
    p = add_command(commands, "predict", "predict:predict", "estimate ages, or decline to")
    p.add_argument(
        "inputs", nargs="+", metavar="INPUT",
        help="an audio file, a folder, a CSV or TSV, a Kaldi data directory or a lhotse manifest",
    )  # fmt: skip
    _add_model(p)
    p.add_argument("--format", choices=("table", "tsv", "jsonl"), default="table")
    for name, default in (("under", 18), ("over", 65)):
        summary = f"give the probability of being {name} this age ({default}); may be repeated"
        p.add_argument(f"--{name}", type=years, action="append", metavar="YEARS", help=summary)
    p.add_argument("--max-sigma", type=years, metavar="YEARS", help="decline when σ is larger")
    p.add_argument("--prior", metavar="RANGES", help="the ages that you expect: 13-17:1,18-60:3")
    p.add_argument("--channel", type=positive_integer, metavar="N", help="counted from 1")
    p.add_argument("--rttm", type=Path, metavar="FILE", help="who speaks when: a result for each")
    p.add_argument(
        "--pool", choices=("none", "recording", "speaker"), default="recording",
        help="join a speaker's segments within each recording (the default), or all their speech",
    )  # fmt: skip
    p.add_argument("--speaker", metavar="NAME", help="all inputs are this person: one result")
    add_switch(p, "--one-speaker", "skip the check for a second voice")
    p.add_argument("--plot", type=Path, metavar="FILE", help="draw age over time: png, svg or pdf")

    p = add_command(commands, "calibrate", "predict:calibrate", "refit a model's intervals")
    _add_model(p)
    p.add_argument(
        "data", type=Path, metavar="DATA", help="a table, data directory or manifest, with ages"
    )
    add_paths(p, "out_dir")


def _add_stages(commands: Any) -> None:
    p = add_command(commands, "train", "train:train", "train an age model, or one for each fold")
    add_system(p)
    p.set_defaults(system=None)  # that of --init, or else paper
    p.add_argument("--init", metavar="MODEL_DIR|bundled", help="fine-tune this model")
    _add_noise(p)
    add_jobs(p, "most networks that train at once (default: the launcher's limit)", None)
    add_device(p)
    p.add_argument("--precision", choices=("auto", "float32", "bfloat16"), default="auto")
    p.add_argument("--epochs", type=positive_integer, help="instead of the system's")
    p.add_argument("--seed", type=natural_number, help="instead of the system's")
    add_paths(p, "data_dir", "model_dir")

    summary = "retrain a network that finds speech, or a second voice"
    p = add_command(commands, "train-screening", "train:screening", summary)
    p.add_argument("network", choices=("detector", "voices"))
    p.add_argument("--conf-dir", type=Path, action="append", metavar="DIR", help="(default: conf)")
    p.add_argument("--epochs", type=positive_integer, help="(default: 16, or 28 for voices)")
    _add_noise(p)
    add_device(p)
    add_paths(p, "data_dir", "out_dir")

    p = add_command(commands, "score", "age:score", "predict ages, and score them if labelled")
    add_jobs(p, "number of jobs (default: one per core, and one per fold at least)", cpu_count())
    add_device(p)
    p.add_argument("--level", type=probability, default=0.9, help="of the intervals (0.9)")
    add_switch(p, "--trust-features", "accept features whose options cannot be checked")
    add_switch(p, "--report", "also write report.html", on=True)
    add_paths(p, "model_dir", "data_dir", "out_dir")

    p = add_command(commands, "report", "age:report", "write report.html from a scoring's results")
    add_paths(p, "out_dir")
