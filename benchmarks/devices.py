"""Whole commands on CUDA and on the same machine's CPU, start-up included."""

import argparse
import shutil
import tempfile
from pathlib import Path

from commands import COMMAND, measure

CONF = Path(__file__).resolve().parent.parent / "conf"


def seconds(*words: object) -> float:
    return measure(*COMMAND, *words)[0]


def commands(data: Path, out: Path, encoder: str) -> dict[str, list[object]]:
    """In an order in which each finds what it needs."""
    shutil.copytree(data / "plain", out / "encoder")
    one, train = ["--nj", 1], ["train", "--conf-dir", CONF, "--system"]
    first = ["--cmd", "queue.pl", "--job", 1]  # a queue gets a job for each network
    features = ["make-features", "--conf-dir", CONF, "--system", "encoder", "--encoder", encoder]
    screening = ["train-screening", "--conf-dir", CONF, "--epochs", 2]
    return {
        "Train `paper`, both networks": [*train, "paper", *one, data / "paper", out / "p"],
        "Score `paper`": ["score", "--report", "false", *one, out / "p", data / "paper", out / "s"],
        "Train a `compact` member": [*train, "compact", *first, data / "compact", out / "c"],
        "Make `encoder` features": [*features, *one, out / "encoder"],
        "Train an `encoder` member": [*train, "encoder", *first, out / "encoder", out / "e"],
        "Train the detector, 2 epochs": [*screening, "detector", data / "compact", out / "d"],
        "Train the voice check, 2 epochs": [*screening, "voices", data / "compact", out / "v"],
        "Multi-stream, on simulated speech in car noise": [
            *("multistream", "--noises", "car", "--only", "snr_db=35", *one),
            *(data / "simulated", out / "m"),
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="of clips with ages")
    parser.add_argument("--encoder", default="facebook/wav2vec2-base-960h")
    parser.add_argument("--devices", nargs="+", default=["cpu", "cuda"])
    parser.add_argument("--threads", type=int, default=4)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch)
        seconds("prepare", "simulated", "--speakers", 240, data / "simulated")
        seconds("prepare", "table", args.table, data / "plain")
        for system in ("paper", "compact"):
            shutil.copytree(data / "plain", data / system)
            seconds("make-features", "--conf-dir", CONF, "--system", system, data / system)
        columns = {name: commands(data, data / name, args.encoder) for name in args.devices}
        print(f"| Seconds, with {args.threads} threads | {' | '.join(columns)} |")
        print("|---" * (len(columns) + 1) + "|")
        for title in columns[args.devices[0]]:
            times = [
                seconds(*own[title], "--device", device, "--num-threads", args.threads)
                for device, own in columns.items()
            ]
            print(f"| {title} | {' | '.join(f'{t:.0f}' for t in times)} |", flush=True)


if __name__ == "__main__":
    main()
