"""Our training loop beside a plain float32 PyTorch loop over the same network and chunks."""

import argparse
import multiprocessing
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import nn

from uncertain_age.age.paper.network import AgeLstm
from uncertain_age.age.paper.task import AgeTask, Batch, Scale
from uncertain_age.age.speech import LabelledSpeech, read_voiced
from uncertain_age.age.system import PaperSystem, load_system
from uncertain_age.kaldi.datadir import read_data_dir
from uncertain_age.training.device import Device, tune_process
from uncertain_age.training.loop import Schedule, fit

PAPER = cast(PaperSystem, load_system("paper", Path(__file__).resolve().parent.parent / "conf"))


@dataclass(frozen=True)
class Epoch(AgeTask):
    """A fixed list of batches, with next to no validation."""

    batches: Sequence[Batch]

    def plan(self, random: np.random.Generator) -> list[Batch]:
        return list(self.batches)

    def validation_plan(self) -> list[Batch]:
        return [Batch(self.valid, np.array([[0, 0, 1]]))]


def ours(task: Epoch) -> float:
    """Seconds, with the reading of archives and a checkpoint included."""
    tune_process()
    network = AgeLstm(task.train.width, PAPER.network)
    torch.optim.Adam(network.parameters())  # its first use imports much of torch
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        fit(network, task, Schedule(1, 0.002, 0), Device.choose("cpu"), Path(scratch, "c"), "")
        return time.perf_counter() - start


def plain(task: Epoch) -> float:
    """Seconds for as many steps, over shuffled and padded chunks that are already in memory."""
    speech = task.train
    chunks = [
        (torch.from_numpy(read_voiced(speech.utterances[n], speech.width, at, at + size)), n)
        for batch in task.batches
        for n, at, size in batch.chunks
    ]
    random.Random(0).shuffle(chunks)
    targets = torch.tensor((speech.ages - task.scale.mean) / task.scale.spread).float()
    lstm = nn.LSTM(speech.width, 256, num_layers=2, dropout=0.3)
    dense = nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, 2)
    head = nn.Sequential(nn.Dropout(0.3), *dense)
    optimiser = torch.optim.Adam([*lstm.parameters(), *head.parameters()], 0.002)
    start = time.perf_counter()
    for members in np.array_split(np.arange(len(chunks)), len(task.batches)):
        matrices = [chunks[m][0] for m in members]
        frames = nn.utils.rnn.pad_sequence(matrices)
        mask = torch.arange(len(frames))[:, None] < torch.tensor([len(m) for m in matrices])
        mean, log_variance = head(lstm(frames)[0]).unbind(-1)
        errors = mean - targets[[chunks[m][1] for m in members]]
        loss = (errors**2 * torch.exp(-log_variance) + log_variance)[mask].mean() / 2
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return time.perf_counter() - start


def isolated(loop: Callable[[Epoch], float], task: Epoch, threads: int) -> float:
    """In a process of its own, so that our process settings do not reach the plain loop."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, torch.set_num_threads, (threads,)) as pool:
        return pool.submit(loop, task).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dirs", type=Path, nargs="+", help="with ages and features")
    parser.add_argument("--batches", type=int, default=30)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    print(f"Ours runs on {Device.choose('cpu')}. Speech per second, with {args.threads} thread(s):")
    print("\n| Data | Mean chunk, s | Plain, × real time | Ours | Ratio |\n|---|---|---|---|---|")
    for folder in args.data_dirs:
        speech = LabelledSpeech.index(read_data_dir(folder))
        parts = speech, speech, PAPER.training, Scale.of(speech), True
        task = Epoch(*parts, AgeTask(*parts).plan(np.random.default_rng(0))[: args.batches])
        seconds = np.concatenate([batch.chunks[:, 2] for batch in task.batches]) / 100
        times = [
            [isolated(f, task, args.threads) for f in (plain, ours)] for _ in range(args.repeats)
        ]
        slow, fast = (seconds.sum() / statistics.median(own) for own in zip(*times, strict=True))
        cells = f"{seconds.mean():.1f} | {slow:.0f} | {fast:.0f} | {fast / slow:.2f}"
        print(f"| {folder.name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
