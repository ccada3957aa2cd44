"""One long recording for each speaker, from that speaker's clips."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from uncertain_age.audio.decode import encode_wav
from uncertain_age.audio.signal import resample
from uncertain_age.corpora.clips import Clip, to_utterances
from uncertain_age.kaldi.datadir import Utterance
from uncertain_age.kaldi.sources import AudioLoader
from uncertain_age.storage.files import write_bytes
from uncertain_age.storage.stamps import digest


def join_speakers(utterances: Sequence[Utterance], audio_dir: Path) -> list[Utterance]:
    """A speaker who was recorded at several ages, or is in several splits, gets one for each."""
    groups = defaultdict(list)
    for u in sorted(utterances, key=lambda u: u.id):
        groups[u.speaker, u.age, u.slices.get("split")].append(u)
    clips = []
    for (speaker, age, _), members in groups.items():
        # Named after what it holds, so a rerun rewrites only what has changed.
        name = digest([(u.id, u.source, u.segment, u.source and u.source.state()) for u in members])
        path = audio_dir / f"{name}.wav"
        if not path.is_file():
            write_bytes(path, _joined_wav(members))
        shared = set.intersection(*(set(u.slices.items()) for u in members))
        clips.append(Clip(path, speaker, age, members[0].id, dict(sorted(shared))))
    return to_utterances(clips)


def _joined_wav(members: Sequence[Utterance]) -> bytes:
    loader = AudioLoader()
    parts = [u.load(loader) for u in members]
    rate = max(rate for _, rate in parts)
    samples = np.concatenate([resample(part, own, rate) for part, own in parts])
    return encode_wav(samples / max(1, np.abs(samples).max()), rate)
