"""Time and peak memory of every command, step and Python call, as the input grows."""

import argparse
import random
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

import numpy as np
import soundfile
from commands import COMMAND, measure
from speech import load

from uncertain_age.corpora import table
from uncertain_age.corpora.clips import Clip
from uncertain_age.kaldi.archives import open_writer

ROOT = Path(__file__).resolve().parent.parent
RATE, CLASSES = 16000, 40
_POSTERIORS = "import numpy; from uncertain_age import monitor; *ps, = numpy.load('p.npz').values()"
_MODEL = "import glob, uncertain_age; model, paths = uncertain_age.load_model(), glob.glob('wav/*')"
PYTHON = {
    "load_model, predict": f"{_MODEL}\nfor path in paths: model.predict(path)",
    "predict_channels": f"{_MODEL}\nmodel.predict_channels('long.wav', one_speaker=True)",
    "predict_speaker": f"{_MODEL}\nmodel.predict_speaker(paths)",
    "Extractor": "import glob, soundfile; from uncertain_age.features.extractor import Extractor\n"
    "extract = Extractor()\nfor p in glob.glob('wav/*'): extract(*soundfile.read(p, dtype='f4'))",
    "AgeFeatures": "import glob, soundfile; from uncertain_age.features.lhotse import AgeFeatures\n"
    "f = AgeFeatures()\nfor p in glob.glob('wav/*'): f.extract(*soundfile.read(p, dtype='f4'))",
    "monitor.measure": f"{_POSTERIORS}\nfor p in ps: monitor.measure(p)",
    "monitor.fit": f"{_POSTERIORS}\nmonitor.fit(ps, accuracies=[p.max(1).mean() for p in ps])",
    "monitor.load, score": f"{_POSTERIORS}\nm = monitor.load('monitor')\nfor p in ps: m.score(p)",
}
# Each row may use what those above it made.
LINES = {
    "--help": "--help",
    "predict": "predict wav",
    "predict, one file": "predict --one-speaker true long.wav",
    "calibrate": "calibrate table.tsv calibrated",
    "wav": "wav long.wav",
    "prepare_table.sh": "local/prepare_table.sh table.tsv paper",
    "combine": "combine paper compact",
    "to-lhotse": "to-lhotse paper manifests",
    "from-lhotse": "from-lhotse manifests back",
    "features": "features scp:paper/wav.scp ark:feats.ark",
    "make_features.sh, paper": "steps/make_features.sh paper",
    "make_features.sh, compact": "steps/make_features.sh --system compact compact",
    "make_folds.sh": "steps/make_folds.sh paper folds",
    "train_age.sh, paper": "steps/train_age.sh --epochs 1 paper lstm",
    "train_age.sh, compact": "steps/train_age.sh --epochs 1 --system compact compact ensemble",
    "train-screening, detector": "train-screening detector --epochs 1 compact detector",
    "train-screening, voices": "train-screening voices --epochs 1 compact voices",
    "score_age.sh, paper": "steps/score_age.sh --report false lstm paper scores",
    "score_age.sh, compact": "steps/score_age.sh --report false ensemble compact scores2",
    "make_report.sh": "steps/make_report.sh scores",
    "degrade_data.sh": "steps/degrade_data.sh --copies 1 paper noisy",
    "monitor measure": "monitor measure ark:post.ark",
    "monitor fit": "monitor fit --accuracy utt2acc ark:post.ark monitor",
    "monitor score": "monitor score monitor ark:post.ark",
    "monitor_posteriors.sh": "steps/monitor_posteriors.sh monitor scp:post.scp monitored",
    "run_multistream.sh": "steps/run_multistream.sh --config quick.conf phones streams",
    "install-recipe": "install-recipe .",
    "launch": "launch JOB=1:2 log/JOB.log true",
}


def write_inputs(clips: list[Clip]) -> float:
    """Into this folder; returns the minutes. Phones and posteriors are random."""
    chance, lines, posteriors = np.random.default_rng(0), defaultdict(list), {}
    Path("wav").mkdir()
    Path("phones").mkdir()
    Path("conf").symlink_to(ROOT / "conf")
    with soundfile.SoundFile("long.wav", "w", RATE, 1) as long:
        for n, clip in enumerate(clips):
            samples = load(clip.path, RATE).clip(-1, 1)
            soundfile.write(f"wav/{n}.wav", samples, RATE)
            long.write(samples)
            age, tenths = clip.age and clip.age.midpoint, len(samples) * 10 // RATE
            lines["table.tsv"].append(f"wav/{n}.wav\tnew{clip.speaker}\t{age}")
            phones = enumerate(chance.integers(CLASSES, size=tenths))
            lines["phones/phones.ctm"] += [f"{n} 1 {t / 10} 0.1 p{phone}" for t, phone in phones]
            split = ("test", "dev", "train")[min(n % (3 if n < 30 else 20), 2)]
            for name, value in (("wav.scp", f"wav/{n}.wav"), ("utt2spk", n), ("utt2split", split)):
                lines[f"phones/{name}"].append(f"{n} {value}")
            odds = np.exp(chance.uniform(2, 6) * chance.normal(size=(10 * tenths, CLASSES)))
            posteriors[f"u{n}"] = own = (odds / odds.sum(axis=1, keepdims=True)).astype("f4")
            lines["utt2acc"].append(f"u{n} {own.max(axis=1).mean()}")
        minutes = float(long.frames / RATE / 60)
    lines["table.tsv"].insert(0, "path\tspeaker\tage")
    lines["quick.conf"] = ["--epochs=1", "--snrs=0", "--adapt-steps=0"]
    for name, rows in lines.items():
        Path(name).write_text("\n".join(rows) + "\n")
    with open_writer("ark,scp:post.ark,post.scp") as write:
        for key, own in posteriors.items():
            write(key, own)
    np.savez("p.npz", *posteriors.values())
    return minutes


def rows() -> Iterator[tuple[str, list[object]]]:
    for title, line in LINES.items():
        first, *rest = line.split()
        yield title, [ROOT / first, *rest] if "/" in first else [*COMMAND, first, *rest]
    for title, code in PYTHON.items():
        yield f"Python: {title}", [sys.executable, "-c", code]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="of real speech, with speakers and ages")
    parser.add_argument("--clips", type=int, nargs="+", default=[30, 300, 3000])
    args = parser.parse_args()
    listed = list(table.read(args.table.resolve()))
    random.Random(2).shuffle(listed)
    minutes, found = [], defaultdict(list)
    for count in args.clips:
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            minutes.append(write_inputs(listed[:count]))
            for title, words in rows():
                found[title].append(measure(*words))
    sizes = (f"{n:,} clips: {own:.0f} min" for n, own in zip(args.clips, minutes, strict=True))
    print("| Interface", *sizes, "GiB at the least", "GiB at the most |", sep=" | ")
    print("|---" * (3 + len(minutes)) + "|")
    for title, own in found.items():
        seconds, peaks = (f"{s:.1f}" for s, _ in own), (f"{own[n][1]:.2f}" for n in (0, -1))
        print(f"| {title}", *seconds, *peaks, sep=" | ", end=" |\n")


if __name__ == "__main__":
    main()
