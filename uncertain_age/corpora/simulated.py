"""The built-in corpus: simulated voices with known ages, phone alignments and noise."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from uncertain_age import __version__
from uncertain_age.audio.decode import encode_wav
from uncertain_age.audio.signal import add_noise
from uncertain_age.corpora import table
from uncertain_age.corpora.clips import Clip
from uncertain_age.storage.files import locked, write_bytes, write_text
from uncertain_age.storage.stamps import Stamp, digest

_SNRS_DB = (35, -5)  # each speaker is recorded once at each
_SECONDS = (1.0, 6.0)  # some are longer than a training chunk
_TEST_EVERY = 4


def simulate(folder: Path, speakers: int) -> Iterator[Clip]:
    """Write `wav/`, `table.tsv` and `phones.ctm` under `folder`, unless they are there."""
    stamp = Stamp(folder, "simulation", digest(speakers, __version__))
    with locked(folder):
        if not stamp.is_current():
            stamp.clear()
            stamp.write(_write_corpus(folder, speakers))
    return table.read(folder / "table.tsv")


def _write_corpus(folder: Path, speakers: int) -> list[Path]:
    from uncertain_age.corpora.voices import RATE, Voice

    rows, phones = ["path\tspeaker\tage\tsex\tcorpus\tsplit\tsnr_db\n"], []
    written = [folder / "table.tsv", folder / "phones.ctm"]
    for number in range(speakers):
        random = np.random.default_rng(number)
        speaker, age, sex = (
            f"sim{number:04d}",
            int(random.integers(8, 81)),
            random.choice(["m", "f"]),
        )
        split = "train" if (number + 1) % _TEST_EVERY else "test"
        voice = Voice.of_age(age, sex == "f", random)
        for take, snr in enumerate(_SNRS_DB):
            speech, alignment = voice.speak(random.uniform(*_SECONDS), random)
            # Half white and half rumbling, so that it also masks the band that pitch is found in.
            white = random.standard_normal(len(speech))
            noisy = add_noise(speech, white + np.convolve(white, np.ones(12) / 3, "same"), snr)
            name = f"{number:04d}_{take}"
            written.append(folder / "wav" / f"{name}.wav")
            write_bytes(written[-1], encode_wav(0.5 * noisy / np.abs(noisy).max(), RATE))
            rows.append(f"wav/{name}.wav\t{speaker}\t{age}\t{sex}\tsimulated\t{split}\t{snr}\n")
            phones += [f"{speaker}-{name} 1 {t:.2f} {d:.2f} {p}\n" for p, t, d in alignment]
    write_text(written[0], "".join(rows))
    write_text(written[1], "".join(phones))
    return written
