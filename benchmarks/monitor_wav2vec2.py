"""Fit and score the monitor on what wav2vec2_posteriors.py wrote, through the command line."""

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from uncertain_age.kaldi.tables import read_table, write_table
from uncertain_age.monitor.fitting import correlation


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
    return {group: float(np.mean(own)) for group, own in members.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--layer", type=int, default=3)
    args = parser.parse_args()
    fit, test = args.folder / "fit", args.folder / "test"
    truths, conditions = (
        read_table(test / "utt2acc", float),
        read_table(test / "utt2condition", str),
    )
    sessions = {k: f"{s}_{conditions[k]}" for k, s in read_table(test / "utt2spk", str).items()}
    write_table(test / "utt2session", sessions)
    fitted_in, accuracies = (read_table(fit / name, str) for name in ("utt2condition", "utt2acc"))
    write_table(
        fit / "utt2acc_clean", {k: a for k, a in accuracies.items() if fitted_in[k] == "clean"}
    )

    def scores(name: str, table: str, hidden: bool, *options: object) -> list[dict[str, Any]]:
        own = [["--hidden", f"scp:{d}/hidden{args.layer}.scp"] * hidden for d in (fit, test)]
        if not options:
            monitor(
                *("fit", "--accuracy", fit / table, "--unit", "character", "--frame-shift", 0.02),
                *("--utt2spk", fit / "utt2spk", "--utt2condition", fit / "utt2condition", *own[0]),
                *(f"scp:{fit}/posteriors.scp", args.folder / name),
            )
        inputs = *options, *own[1], args.folder / name, f"scp:{test}/posteriors.scp"
        return monitor("score", "--format", "jsonl", *inputs)

    print("| Monitor | Cases | Correlation | MAE | Coverage | Median width | Unfamiliar |")
    print("|---|---|---|---|---|---|---|")
    report("Posteriors alone", rows := scores("plain", "utt2acc", False), truths)
    report("only where it gives an interval", [r for r in rows if r["sigma"]], truths)
    pooled = scores("plain", "utt2acc", False, "--utt2spk", test / "utt2session")
    report("a speaker's four utterances in one noise", pooled, means(truths, sessions))
    report(f"With hidden layer {args.layer}", scores("hidden", "utt2acc", True), truths)
    report("Fitted on clean speech alone", scores("clean", "utt2acc_clean", False), truths)

    truth = np.array([truths[row["id"]] for row in rows])
    for name in ("entropy", "confidence", "m_measure", "speech_entropy", "thresholded_confidence"):
        print(f"{name} alone: {correlation(np.array([row[name] for row in rows], float), truth)}")
    predicted = {row["id"]: row["predicted_accuracy"] for row in rows}
    pairs = (np.array([*means(own, conditions).values()]) for own in (predicted, truths))
    print(f"across conditions: {correlation(*pairs)}")
    values, named = np.array([*predicted.values()]), np.array([conditions[k] for k in predicted])
    within = [correlation(values[named == name], truth[named == name]) for name in set(named)]
    print(f"across utterances within a condition: {np.nanmean(np.array(within, float)):.3f}")


if __name__ == "__main__":
    main()
