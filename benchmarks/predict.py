"""`uncertain-age predict`, whole, beside the bare forward pass of four wav2vec2-base layers."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
import torch
import transformers
from commands import measure
from speech import load_clips, write_wav_scp

import uncertain_age
from uncertain_age.training.device import Device

RATE, SAMPLE = 16000, 100  # the encoder hears this many of the clips


def encoder_speed(clips: list[np.ndarray], dtype: torch.dtype) -> float:
    """Times real time, on all cores, with the audio in memory. Its weights do not matter."""
    model = transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(num_hidden_layers=4))
    model = model.to(dtype).eval()
    with torch.inference_mode():
        model(torch.tensor(clips[-1], dtype=dtype)[None])
        start = time.perf_counter()
        for clip in clips:
            model(torch.tensor(clip, dtype=dtype)[None])
    return sum(map(len, clips)) / RATE / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="of three hours of real speech, or more")
    clips = load_clips(parser.parse_args().table, 3, RATE)
    print("| Input | Seconds | × real time | Peak GiB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (write_wav_scp(folder / "clips", clips, RATE) / "wav.scp").unlink()  # a plain folder
        whole = np.concatenate(clips).clip(-1, 1)
        for name, samples in (("18.wav", whole[: len(whole) // 10]), ("180.wav", whole)):
            soundfile.write(folder / name, samples, RATE)
        speeds = []
        for title, name, size, repeats in (
            (f"{len(clips)} clips", "clips", len(whole), 1),
            ("One clip", "clips/0.wav", len(clips[0]), 5),
            ("An 18-minute file", "18.wav", len(whole) // 10, 1),
            ("A three-hour file", "180.wav", len(whole), 1),
        ):
            runs = [measure("predict", folder / name) for _ in range(repeats)]
            seconds, peak = map(statistics.median, zip(*runs, strict=True))
            speeds.append(size / RATE / seconds)
            print(f"| {title} | {seconds:.2f} | {speeds[-1]:.0f} | {peak:.2f} |", flush=True)
    model, start = uncertain_age.load_model(), time.perf_counter()
    for clip in clips[:SAMPLE]:
        model.predict((clip, RATE))
    seconds = time.perf_counter() - start
    speed = sum(map(len, clips[:SAMPLE])) / RATE / seconds
    print(f"| {SAMPLE} clips, from Python | {seconds:.2f} | {speed:.0f} | |\n")
    for dtype in (torch.float32, torch.bfloat16)[: 1 + Device.choose("cpu").bfloat16]:
        speed = encoder_speed(clips[:SAMPLE], dtype)
        print(f"wav2vec2 in {dtype}: {speed:.0f}× real time; ratio {speeds[0] / speed:.1f}")


if __name__ == "__main__":
    main()
