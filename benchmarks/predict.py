"""`uncertain-age predict`, whole, beside the bare forward pass of four wav2vec2-base layers."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import transformers
from commands import COMMAND, measure
from speech import load_clips, write_wav_scp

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
    with tempfile.TemporaryDirectory() as scratch:
        (folder := write_wav_scp(Path(scratch, "clips"), clips, RATE)).joinpath("wav.scp").unlink()
        ours = sum(map(len, clips)) / RATE / measure(*COMMAND, "predict", folder)[0]
    print(f"predict on {len(clips)} clips: {ours:.0f}× real time")
    for dtype in (torch.float32, torch.bfloat16)[: 1 + Device.choose("cpu").bfloat16]:
        speed = encoder_speed(clips[:SAMPLE], dtype)
        print(f"wav2vec2 in {dtype}: {speed:.0f}× real time; ratio {ours / speed:.1f}")


if __name__ == "__main__":
    main()
