"""The README's picture: the bundled model on the first clip of each test speaker."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import uncertain_age
from uncertain_age.corpora import table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="with ages and a split column")
    parser.add_argument("picture", type=Path)
    args = parser.parse_args()
    clips = [clip for clip in table.read(args.table) if clip.slices["split"] == "test"]
    model, rows = uncertain_age.load_model(), []
    for clip in {clip.speaker: clip for clip in reversed(clips)}.values():
        if clip.age and (result := model.predict(clip.path)).age:
            rows.append((clip.age.midpoint, result.age, result.lower, result.upper))
    truth, age, lower, upper = np.array(sorted(rows, key=lambda row: row[0])).T
    place, held = np.arange(len(rows)), (lower <= truth) & (truth <= upper)
    figure = Figure(figsize=(10, 3.6), dpi=110, layout="constrained")
    axes = figure.subplots()
    for own, colour, verb in ((held, "#9ecae1", "holds"), (~held, "#e6550d", "misses")):
        label = f"90% interval that {verb} it"
        axes.vlines(place[own], lower[own], upper[own], colour, lw=1.2, label=label)
    axes.plot(place, age, ".", color="#08519c", ms=2.5, label="Estimate")
    axes.plot(place, truth, color="black", lw=1.2, label="True age")
    axes.set(xlabel=f"One clip of each of {len(rows)} unseen speakers, by true age", xticks=[])
    axes.set(ylabel="Years", ylim=(0, None), xlim=(-2, len(rows) + 1))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=4, frameon=False, reverse=True)
    figure.savefig(args.picture)


if __name__ == "__main__":
    main()
