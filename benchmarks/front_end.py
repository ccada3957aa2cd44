"""`uncertain-age features` beside Kaldi's binaries, which must be on the PATH."""

import argparse
import os
import resource
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from speech import RATE, load_clips, write_wav_scp

from uncertain_age.kaldi.archives import Location, read_array
from uncertain_age.kaldi.tables import read_table

CONF = shlex.quote(str(Path(__file__).resolve().parent.parent / "conf"))
KALDI = f"""compute-mfcc-feats --config={CONF}/mfcc.conf scp:wav.scp ark:- |
  add-deltas ark:- ark:- | apply-cmvn-sliding --config={CONF}/cmvn.conf ark:- ark:- |
  paste-feats --length-tolerance=2 ark:- "ark:compute-kaldi-pitch-feats \
    --config={CONF}/pitch.conf scp:wav.scp ark:- |\
    process-kaldi-pitch-feats --delta-pitch-noise-stddev=0 ark:- ark:- |" \
    ark,scp:$PWD/kaldi.ark,kaldi.scp"""
OURS = f"""{shlex.quote(sys.executable)} -m uncertain_age features \
  --mfcc-config {CONF}/mfcc.conf --pitch-config {CONF}/pitch.conf \
  scp:wav.scp ark,scp:$PWD/ours.ark,ours.scp"""


def cpu_seconds(command: str, folder: Path) -> float:
    """User and system time of the command and all its children."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    # Idle BLAS threads would count against Kaldi.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    shell = ["bash", "-o", "pipefail", "-c", command]
    subprocess.run(shell, cwd=folder, env=environment, check=True, stderr=subprocess.DEVNULL)
    return float(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)


def agreement(folder: Path) -> np.ndarray:
    """The shares of frames whose cepstral, and whose pitch, columns all lie within 0.01."""
    ours, kaldi = (read_table(folder / name, Location.parse) for name in ("ours.scp", "kaldi.scp"))
    close = []
    for key in ours.keys() | kaldi.keys():
        a, b = read_array(ours[key]), read_array(kaldi[key])
        if a.shape != b.shape:
            raise SystemExit(f"{key}: our shape is {a.shape}, and Kaldi's {b.shape}")
        within = np.abs(a - b) <= 0.01
        close.append(np.stack([within[:, :60].all(axis=1), within[:, 60:].all(axis=1)], axis=1))
    return np.asarray(np.concatenate(close).mean(axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="of real speech, with path and speaker columns")
    parser.add_argument("--hours", type=float, default=3)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    clips = load_clips(args.table, args.hours)
    joined, size = np.concatenate(clips), 300 * RATE
    cases = {
        "one clip": clips[:1],
        f"{len(clips)} clips": clips,
        f"{len(joined) // size} five-minute recordings": [
            joined[n * size : (n + 1) * size] for n in range(len(joined) // size)
        ],
    }
    print("| Input | Kaldi, s | Ours, s | Ratio | Cepstra agree | Pitch agrees |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for n, (title, recordings) in enumerate(cases.items()):
            folder = write_wav_scp(Path(scratch, str(n)), recordings)
            if n == 0:
                cpu_seconds(OURS, folder)  # fills numba's cache, as the first use does
            times = [[cpu_seconds(c, folder) for c in (KALDI, OURS)] for _ in range(args.repeats)]
            kaldi, ours = map(statistics.median, zip(*times, strict=True))
            cepstra, pitch = agreement(folder)
            cells = f"{kaldi:.2f} | {ours:.2f} | {kaldi / ours:.2f} | {cepstra:.3%} | {pitch:.2%}"
            print(f"| {title} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
