"""Fit and score the monitor on what wav2vec2_posteriors.py wrote, through the command line."""

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from uncertain_age.kaldi.tables import read_table, write_table
from uncertain_age.monitor.cases import correlation


def monitor(*words: object) -> list[dict[str, Any]]:
    command = [sys.executable, "-m", "uncertain_age", "monitor", *map(str, words)]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return [json.loads(line) for line in printed.splitlines()]


def report(title: str, rows: list[dict[str, Any]], truths: dict[str, float]) -> None:
    truth = np.array([truths[row["id"]] for row in rows])
    predicted, lower, upper = (
        np.array([row[name] for row in rows]) for name in ("predicted_accuracy", "lower", "upper")
    )
    print(
        f"| {title} | {len(rows)} | {correlation(predicted, truth)} "
        f"| {np.abs(predicted - truth).mean():.3f} "
        f"| {np.mean((lower <= truth) & (truth <= upper)):.1%} | {np.median(upper - lower):.2f} "
        f"| {np.mean([row['unfamiliar'] for row in rows]):.1%} |"
    )


def means(values: dict[str, float], groups: dict[str, str]) -> dict[str, float]:
    members = defaultdict(list)
    for key, value in values.items():
        members[groups[key]].append(value)
    return {group: float(np.mean(own)) for group, own in sorted(members.items())}


def fit(folder: Path, layer: int | None, keep: Callable[[str], bool]) -> Path:
    """A monitor of the fitting speakers, in the conditions that are kept."""
    data = folder / "fit"
    conditions, accuracies = (read_table(data / name, str) for name in ("utt2condition", "utt2acc"))
    write_table(folder / "utt2acc", {k: a for k, a in accuracies.items() if keep(conditions[k])})
    monitor(
        *("fit", "--accuracy", folder / "utt2acc", "--unit", "character", "--frame-shift", 0.02),
        *("--utt2spk", data / "utt2spk", "--utt2condition", data / "utt2condition"),
        *(*hidden(data, layer), f"scp:{data}/posteriors.scp", folder / "monitor"),
    )
    return folder / "monitor"


def hidden(data: Path, layer: int | None) -> list[str]:
    return [] if layer is None else ["--hidden", f"scp:{data}/hidden{layer}.scp"]


def score(fitted: Path, data: Path, layer: int | None, *options: object) -> list[dict[str, Any]]:
    inputs = *hidden(data, layer), fitted, f"scp:{data}/posteriors.scp"
    return monitor("score", "--format", "jsonl", *options, *inputs)


def alone(rows: list[dict[str, Any]], truths: dict[str, float], conditions: dict[str, str]) -> None:
    truth, named = (np.array([table[row["id"]] for row in rows]) for table in (truths, conditions))
    for name in ("entropy", "confidence", "m_measure", "speech_entropy", "thresholded_confidence"):
        print(f"  {name} alone: {correlation(np.array([row[name] for row in rows], float), truth)}")
    values = np.array([row["predicted_accuracy"] for row in rows])
    groups = [named == name for name in set(named)]
    across = correlation(*(np.array([a[own].mean() for own in groups]) for a in (values, truth)))
    within = np.nanmean(np.array([correlation(values[own], truth[own]) for own in groups], float))
    print(f"  across conditions: {across}; across utterances within one: {within:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--layer", type=int, help="a hidden layer to use as well, such as 3")
    args = parser.parse_args()
    folder, layer, test, more = args.folder, args.layer, args.folder / "test", args.folder / "more"
    truths = read_table(test / "utt2acc", float) | read_table(more / "utt2acc", float)
    conditions = read_table(test / "utt2condition", str) | read_table(more / "utt2condition", str)
    sessions = {k: f"{s}_{conditions[k]}" for k, s in read_table(test / "utt2spk", str).items()}
    write_table(folder / "utt2session", sessions)

    print("| Test | Cases | Correlation | MAE | Coverage | Median width | Unfamiliar |")
    print("|---|---|---|---|---|---|---|")
    fitted = fit(folder, layer, lambda _: True)
    report("Three new noises", rows := score(fitted, test, layer), truths)
    alone(rows, truths, conditions)
    pooled = score(fitted, test, layer, "--utt2spk", folder / "utt2session")
    report("A speaker's four utterances", pooled, means({k: truths[k] for k in sessions}, sessions))
    fitted = fit(folder, layer, lambda condition: condition == "clean")
    report("Fitted on clean speech alone", score(fitted, test, layer), truths)
    noise_of = {key: condition.partition("_")[0] for key, condition in conditions.items()}
    others = []
    for noise in sorted({noise_of[key] for key in read_table(more / "utt2spk", str)}):
        fitted = fit(folder, layer, partial(is_other, noise))
        others += [row for row in score(fitted, more, layer) if noise_of[row["id"]] == noise]
    report("Five more, each left out of fitting", others, truths)
    report("All eight", rows + others, truths)
    alone(rows + others, truths, conditions)


def is_other(noise: str, condition: str) -> bool:
    return not condition.startswith(noise)


if __name__ == "__main__":
    main()
