"""Preparation and training at the paper's scale: 9,442 five-minute sides that share one file."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import commands
import numpy as np
import soundfile
from speech import RATE, load_clips

from uncertain_age.kaldi.datadir import read_data_dir, write_data_dir
from uncertain_age.kaldi.tables import write_table

SIDES, SPEAKERS, SECONDS = 9442, 1597, 300
SAMPLE = 40  # sides that are really extracted and scored
CONF = Path(__file__).resolve().parent.parent / "conf"


def write_discs(root: Path, speech: np.ndarray) -> None:
    """SRE10's layout. Each side talks for half of the time."""
    talks = (np.arange(SECONDS * RATE) // (10 * RATE)) % 2
    hiss = np.random.default_rng(0).normal(0, 2e-4, len(talks))
    call = np.stack([speech[: len(talks)] * turn + hiss for turn in (talks, 1 - talks)], axis=1)
    (audio := root / "data/phonecall/tel").mkdir(parents=True)
    soundfile.write(root / "call", call.clip(-1, 1), RATE, "ULAW", format="NIST")
    for n in range(SIDES // 2):
        (audio / f"c{n}.sph").symlink_to(root / "call")
    sides = [(n, n % SPEAKERS, f"c{n // 2}", "ab"[n % 2]) for n in range(SIDES)]
    tables = {
        "coreext.modelkey.csv": ["model,speaker", *(f"{n},{s}" for n, s, _, _ in sides)],
        "coreext.trn": [f"{n} m phonecall/tel/{c}.sph:{side}" for n, _, c, side in sides],
        "coreext-coreext.trialkey.csv": ["model,segment,side,status"]
        + [f"{n % SIDES},c{n % 999},a,nontarget" for n in range(1_000_000)],
        "I4U.key": ["database,speaker,session,channel,gender,birth,recordYear,age"]
        + [f"MIX10,{s},{c},{side},m,,,{20 + s % 50}" for _, s, c, side in sides],
    }
    for name, rows in tables.items():
        (root / name).write_text("\n".join(rows))


def measure(title: str, *words: object, stop_at: Path | None = None) -> None:
    seconds, peak = commands.measure(*commands.COMMAND, *words, stop_at=stop_at)
    print(f"| {title} | {seconds:.1f} | {peak:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="of real speech, with path and speaker columns")
    speech = np.concatenate(load_clips(parser.parse_args().table, SECONDS / 3600))
    print("| Step | Seconds | Peak GiB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        discs, full, part, model = (
            Path(scratch, name) for name in ("ldc", "full", "part", "model")
        )
        write_discs(discs, speech)
        measure(f"Prepare {SIDES} sides", "prepare", "sre08_10", discs, full)
        utterances = read_data_dir(full)
        write_data_dir(part, utterances[:: SIDES // SAMPLE][:SAMPLE])
        conf = "--conf-dir", CONF
        measure(f"Features of {SAMPLE} sides", "make-features", *conf, "--nj", 1, part)
        made = read_data_dir(part)
        for name, field in (("feats.scp", "feats"), ("vad.scp", "vad")):
            places = {u.id: getattr(made[n % SAMPLE], field) for n, u in enumerate(utterances)}
            write_table(full / name, places)
        measure(f"15 folds of {SIDES} sides", "folds", full, Path(scratch, "folds"))
        measure(
            f"Train on {SIDES} sides, up to the first checkpoint",
            *("train", *conf, "--job", 1, full, model),
            stop_at=model / "work/hetero.checkpoint",
        )
        # Scoring costs the same whatever the weights, so one short chunk an utterance trains them.
        short = {u.id: f"{u.feats}[0:1199]" for u in made}
        write_data_dir(tiny := Path(scratch, "tiny"), made)
        write_table(tiny / "feats.scp", short)
        write_table(tiny / "vad.scp", {u.id: f"{u.vad}[0:1199]" for u in made})
        train = [
            sys.executable,
            "-m",
            "uncertain_age",
            "train",
            *conf,
            "--epochs",
            "1",
            tiny,
            model,
        ]
        subprocess.run([str(word) for word in train], check=True)
        out = Path(scratch, "out")
        measure(f"Score {SAMPLE} sides", "score", "--nj", 1, "--report", "false", model, part, out)
        rows = map(json.loads, (out / "predictions.jsonl").read_text().splitlines())
        print(f"\nVoiced: {sum(row['speech_seconds'] for row in rows) / SAMPLE / SECONDS:.0%}")


if __name__ == "__main__":
    main()
