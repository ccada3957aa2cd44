"""Our speech detector beside Silero VAD (pip install silero-vad onnxruntime)."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from silero_vad import get_speech_timestamps, load_silero_vad
from speech import load

from uncertain_age.audio.decode import audio_files
from uncertain_age.audio.signal import add_noise, resample, telephone
from uncertain_age.corpora import table
from uncertain_age.screening.bundled import BUNDLED
from uncertain_age.screening.detector import Detector
from uncertain_age.screening.windows import FRAME_RATE, Segmenter
from uncertain_age.storage.bundle import read_weights

RATE, LEAST_SECONDS, CLIPS = 16000, 0.4, 300


def pieces(path: Path) -> list[np.ndarray]:
    """Of ten seconds. A short sound is repeated to five, which gives a detector more rope."""
    found = []
    for file in audio_files(path):
        samples = load(file, RATE)
        samples = np.resize(np.pad(samples, (0, RATE // 4)), max(len(samples), 5 * RATE))
        found += np.array_split(samples, max(len(samples) // (10 * RATE), 1))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="of speech, with a test split")
    parser.add_argument("noise", type=Path, help="to mix in at 5 dB")
    parser.add_argument("sounds", type=Path, nargs="+", help="files or folders without speech")
    args = parser.parse_args()
    random, noise = np.random.default_rng(0), load(args.noise, RATE)
    listed = [clip for clip in table.read(args.table) if clip.slices["split"] == "test"]
    clean = [load(listed[n].path, RATE) for n in random.permutation(len(listed))[:CLIPS]]
    sets = {
        "Clean speech": clean,
        "Telephone speech": [resample(telephone(x, RATE), 8000, RATE) for x in clean],
        "Speech at 5 dB": [
            add_noise(x, np.resize(np.roll(noise, len(x) * 7), len(x)), 5) for x in clean
        ],
    } | {path.stem: pieces(path) for path in args.sounds}

    torch.set_num_threads(1)
    detector, silero = Detector(read_weights(BUNDLED / "detector")), load_silero_vad(onnx=True)
    finders: dict[str, Callable[[np.ndarray], float]] = {
        "ours": lambda x: sum(map(len, Segmenter(detector, RATE).push(x, last=True))) / FRAME_RATE,
        "Silero": lambda x: (
            sum(s["end"] - s["start"] for s in get_speech_timestamps(torch.tensor(x), silero))
            / RATE
        ),
    }
    spent = dict.fromkeys(finders, 0.0)
    print("| Audio | Clips | No speech found: ours | Silero |\n|---|---|---|---|")
    for title, clips in sets.items():
        shares = []
        for name, seconds_in in finders.items():
            start = time.process_time()
            shares.append(
                np.mean([seconds_in(x.astype(np.float32)) < LEAST_SECONDS for x in clips])
            )
            spent[name] += time.process_time() - start
        print(f"| {title} | {len(clips)} | {shares[0]:.1%} | {shares[1]:.1%} |", flush=True)
    print(f"\nOurs is {spent['Silero'] / spent['ours']:.1f} times as fast, on one thread.")


if __name__ == "__main__":
    main()
