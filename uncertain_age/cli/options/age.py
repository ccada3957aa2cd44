"""Options of the commands that train and apply age models."""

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
    positive_integer,
    probability,
)


def add_commands(commands: Any) -> None:
    p = add_command(commands, "train", "age:train", "train an age model, or one for each fold")
    add_system(p)
    add_jobs(p, "most networks that train at once (default: the launcher's limit)", None)
    add_device(p)
    p.add_argument("--precision", choices=("auto", "float32", "bfloat16"), default="auto")
    p.add_argument("--epochs", type=positive_integer, help="instead of the system's")
    p.add_argument("--seed", type=natural_number, help="instead of the system's")
    add_paths(p, "data_dir", "model_dir")

    p = add_command(commands, "score", "age:score", "predict ages, and score them if labelled")
    add_jobs(p, "number of jobs (default: one per core, and one per fold at least)", cpu_count())
    add_device(p)
    p.add_argument("--level", type=probability, default=0.9, help="of the intervals (0.9)")
    add_switch(p, "--trust-features", "accept features whose options cannot be checked")
    add_switch(p, "--report", "also write report.html", on=True)
    add_paths(p, "model_dir", "data_dir", "out_dir")

    p = add_command(commands, "report", "age:report", "write report.html from a scoring's results")
    add_paths(p, "out_dir")
