"""Options of the commands that monitor a recogniser, and of the multi-stream experiment."""

import argparse
import math
import re
from pathlib import Path
from typing import Any

from uncertain_age.cli.launcher import cpu_count
from uncertain_age.cli.options.common import (
    add_command,
    add_device,
    add_jobs,
    add_paths,
    add_switch,
    natural_number,
    number,
    positive_integer,
    probability,
)

seconds = number(float, lambda value: 0 < value < math.inf, "a number of seconds above 0")
frame_shift = number(float, lambda value: 0.001 <= value <= 0.2, "0.001 to 0.2 seconds")
class_count = number(int, lambda count: 2 <= count <= 2**20, f"2 to {2**20:,} classes")


def names(text: str) -> list[str]:
    return list(dict.fromkeys(word.strip().lower() for word in text.split(",")))


decibels = number(
    lambda text: sorted(set(map(float, names(text)))),
    lambda values: all(abs(value) <= 100 for value in values),
    "decibels from -100 to 100, such as -5,0,10",
)


def add_commands(commands: Any) -> None:
    monitor = add_command(
        commands, "monitor", "", "predict a recogniser's accuracy from its output"
    )
    actions = monitor.add_subparsers(required=True, metavar="ACTION")

    p = add_command(actions, "measure", "monitor:measure", "measures that need no fitting")
    _add_format(p)
    _add_reading(p)
    _add_posteriors(p)

    p = add_command(actions, "fit", "monitor:fit", "fit a monitor, with labels or without")
    labels = p.add_mutually_exclusive_group()
    labels.add_argument("--alignments", metavar="RSPECIFIER", help="each frame's true column")
    for name, what in (("--accuracy", "UTT2ACC"), ("--error-rate", "UTT2ERR")):
        labels.add_argument(name, type=Path, metavar=what, help="an utterance, then a fraction")
    p.add_argument(
        "--unit", choices=("frame", "phone", "character", "word"),
        help="of the table (default: word); alignments give frame",
    )  # fmt: skip
    p.add_argument("--kaldi-model", type=Path, metavar="MDL", help="converts transition ids")
    p.add_argument(
        "--kaldi-ids", choices=("pdf", "phone"), default="pdf",
        help="what the posteriors' columns are, for --kaldi-model (default: pdf)",
    )  # fmt: skip
    p.add_argument("--utt2spk", type=Path, metavar="FILE", help="to calibrate by speaker")
    p.add_argument("--utt2condition", type=Path, metavar="FILE", help="to pool speakers tightly")
    p.add_argument(
        "--silence", metavar="CLASSES",
        help="of silence and blanks, such as 0 or 1:2:3, or none (default: found from the data)",
    )  # fmt: skip
    p.add_argument(
        "--reference", metavar="RSPECIFIER",
        help="posteriors of training data (default: the best of the fitted utterances)",
    )  # fmt: skip
    p.add_argument("--reference-hidden", metavar="RSPECIFIER", help="their hidden activations")
    _add_reading(p)
    _add_hidden(p)
    _add_posteriors(p)
    add_paths(p, "monitor_dir")

    p = add_command(actions, "score", "monitor:score", "predict accuracy, with an interval")
    _add_format(p)
    _add_scoring(p)

    p = add_command(actions, "jobs", "monitor_jobs:score", "score as array jobs, into a folder")
    add_jobs(p, "number of jobs (default: one per core, or per file that JOB stands for)", None)
    _add_scoring(p)
    add_paths(p, "out_dir")

    p = add_command(actions, "degrade", "data:degrade", "write noisy copies of a data directory")
    # So that `--snrs -5,0` is a value, as in Kaldi's scripts.
    p._negative_number_matcher = re.compile(r"-\d")
    _add_noises(p, "default: car, babble, narrowband, white and hiss, and every recording")
    p.add_argument(
        "--snrs", type=decibels, default=[-5, 0, 5, 10, 15, 20, 30], metavar="DB,DB",
        help="default: -5,0,5,10,15,20,30",
    )  # fmt: skip
    p.add_argument("--copies", type=positive_integer, default=3, help="of each utterance (3)")
    p.add_argument("--alignments", metavar="RSPECIFIER", help="to copy to ali.txt, for the new ids")
    add_paths(p, "data_dir", "out_dir")

    p = add_command(commands, "multistream", "multistream:run", "multi-stream phone recognition")
    p.add_argument("--config", type=Path, metavar="FILE", help="see docs/multistream.md")
    add_jobs(p, "number of jobs (default: one per core)", cpu_count())
    add_device(p)
    _add_noises(p, "default: car, babble and narrowband, and every recording")
    p.add_argument("--ctm", type=Path, metavar="FILE", help="default: DATA_DIR/phones.ctm")
    p.add_argument("--ali-dir", type=Path, metavar="DIR", help="Kaldi's alignments, instead")
    add_switch(p, "--fold", "fold TIMIT's or CMU's phones to the usual 39")
    p.add_argument("--only", metavar="SLICE=VALUE", help="use this part of the data")
    p.add_argument("--bands", type=positive_integer, help="instead of the config's")
    p.add_argument("--epochs", type=positive_integer, help="instead of the config's")
    p.add_argument("--seed", type=natural_number, help="instead of the config's")
    p.add_argument("--step", choices=("train", "develop", "test"), help=argparse.SUPPRESS)
    add_paths(p, "data_dir", "out_dir")


def _add_format(p: argparse.ArgumentParser) -> None:
    p.add_argument("--format", choices=("table", "tsv", "jsonl"), default="table")


def _add_reading(p: argparse.ArgumentParser) -> None:
    p.add_argument(
        "--frame-shift", type=frame_shift, default=0.01, metavar="SECONDS", help="(0.01)"
    )
    p.add_argument("--class-map", type=Path, metavar="FILE", help="a column, then its phone")
    p.add_argument("--classes", type=class_count, metavar="N", help="of sparse posteriors")
    add_switch(p, "--softmax", "the rows are logits")


def _add_hidden(p: argparse.ArgumentParser) -> None:
    p.add_argument("--hidden", metavar="RSPECIFIER", help="a hidden layer's activations")


def _add_posteriors(p: argparse.ArgumentParser) -> None:
    p.add_argument("rspecifier", metavar="RSPECIFIER", help="such as ark:post.ark or 'ark:cmd |'")


def _add_scoring(p: argparse.ArgumentParser) -> None:
    p.add_argument("--level", type=probability, default=0.9, help="of the intervals (0.9)")
    span = p.add_mutually_exclusive_group()
    span.add_argument("--utt2spk", type=Path, metavar="FILE", help="score each speaker")
    span.add_argument("--window", type=seconds, metavar="SECONDS", help="score sliding windows")
    p.add_argument("--hop", type=seconds, metavar="SECONDS", help="default: half a window")
    _add_hidden(p)
    add_paths(p, "monitor_dir")
    _add_posteriors(p)


def _add_noises(p: argparse.ArgumentParser, default: str) -> None:
    p.add_argument("--noise-dir", type=Path, metavar="DIR", help="one recording for each noise")
    p.add_argument("--noises", type=names, metavar="NAME,NAME", help=default)
