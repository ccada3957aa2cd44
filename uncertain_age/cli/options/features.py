"""Options of the commands that compute features."""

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
)

KALDI_PROGRAMS = {
    "mfcc": "compute-mfcc-feats",
    "pitch": "compute-and-process-kaldi-pitch-feats",
    "delta": "add-deltas",
    "cmvn": "apply-cmvn-sliding",
    "vad": "compute-vad",
}


def add_commands(commands: Any) -> None:
    p = add_command(commands, "features", "features:features", "compute the paper's features")
    for part, program in KALDI_PROGRAMS.items():
        summary = f"options of {program} (default: the paper's)"
        p.add_argument(f"--{part}-config", type=Path, metavar="FILE", help=summary)
    p.add_argument("--segments", type=Path, metavar="FILE", help="cut these from the recordings")
    p.add_argument("--write-vad", metavar="WSPECIFIER", help="also write voice activity")
    p.add_argument("rspecifier", metavar="scp:WAV_SCP")
    p.add_argument("wspecifier", metavar="WSPECIFIER")

    p = add_command(commands, "make-features", "features:make", "add features to a data directory")
    add_system(p)
    p.add_argument("--encoder", metavar="NAME|DIR", help="instead of the encoder system's own")
    add_device(p)
    add_jobs(p, "number of jobs (default: one per core)", cpu_count())
    add_switch(p, "--skip-bad", "list unreadable audio in utt2error and go on")
    add_paths(p, "data_dir")
