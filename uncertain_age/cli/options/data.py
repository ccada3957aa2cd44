"""Options of the commands that prepare and convert data."""

import re
from pathlib import Path
from typing import Any

from uncertain_age.cli.options.common import (
    add_command,
    add_paths,
    add_switch,
    natural_number,
    number,
    positive_integer,
)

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
    "arctic",
    "timit_phones",
)


def recording_years(text: str) -> dict[str, int]:
    """`2008`, or `sre08=2007,sre10=2010`."""
    years: dict[str, int] = {}
    for part in text.lower().split(","):
        if not (match := re.fullmatch(r"(?:(sre08|sre10)=)?((?:19|20)\d\d)", part.strip())):
            raise ValueError(text)
        years |= dict.fromkeys([match[1]] if match[1] else ["sre08", "sre10"], int(match[2]))
    return years


def add_commands(commands: Any) -> None:
    p = add_command(commands, "prepare", "data:prepare", "make a Kaldi data directory of a corpus")
    p.add_argument("corpus", choices=CORPORA)
    p.add_argument("--split", metavar="NAME", help="keep only this split, such as train")
    add_switch(p, "--join-speakers", "make one recording of each speaker's clips")
    p.add_argument("--download-dir", type=Path, default=Path("downloads"), help="speechocean762's")
    p.add_argument(
        "--ages", type=Path, action="append", default=[], metavar="FILE",
        help="for sre08_10: a table of ages or years of birth; may be repeated",
    )  # fmt: skip
    p.add_argument(
        "--recording-year", metavar="YEAR",
        type=number(recording_years, bool, "a year, or such as sre08=2007,sre10=2010"),
        help="for sre08_10, where tables give only births: such as sre08=2007,sre10=2010",
    )  # fmt: skip
    p.add_argument("--speakers", type=positive_integer, default=600, help="how many to simulate")
    p.add_argument(
        "paths", type=Path, nargs="+", metavar="[SOURCE] DATA_DIR",
        help="the table or corpus folder (speechocean762 is downloaded without it), and the output",
    )  # fmt: skip

    p = add_command(commands, "combine", "data:combine", "join several corpora's data directories")
    p.add_argument("--most-clips", type=positive_integer, metavar="N", help="of each speaker")
    p.add_argument("sources", type=Path, nargs="+", metavar="SOURCE_DIR")
    add_paths(p, "data_dir")

    p = add_command(commands, "folds", "data:folds", "split a data directory by speaker")
    p.add_argument(
        "--folds", type=positive_integer, metavar="N",
        help="cross-validate (default: the data's own train and test split if any, else 15)",
    )  # fmt: skip
    p.add_argument("--test-data", type=Path, metavar="DIR", help="test on this other directory")
    p.add_argument(
        "--train-on", metavar="SLICE=VALUE", help="such as corpus=crema_d, or corpus!=crema_d"
    )
    p.add_argument("--seed", type=natural_number, default=0)
    add_paths(p, "data_dir", "folds_dir")

    p = add_command(commands, "to-lhotse", "data:to_lhotse", "write lhotse manifests, with ages")
    add_paths(p, "data_dir", "manifest_dir")
    p = add_command(commands, "from-lhotse", "data:from_lhotse", "read lhotse manifests, with ages")
    p.add_argument("manifests", type=Path, nargs="+", help="cuts, or recordings and supervisions")
    add_paths(p, "data_dir")

    p = add_command(commands, "wav", "data:wav", "write any audio file to stdout as 16-bit WAV")
    p.add_argument("--channel", type=positive_integer, metavar="N", help="counted from 1")
    add_switch(p, "--all-channels", "instead of the one that carries the voice")
    add_paths(p, "file")
