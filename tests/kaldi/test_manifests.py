import lhotse
import numpy as np
import pytest
from support import RATE, assert_valid_for_kaldi, speech, write_audio

from uncertain_age.errors import InputError
from uncertain_age.kaldi.datadir import Utterance, write_data_dir
from uncertain_age.kaldi.labels import Age
from uncertain_age.kaldi.manifests import read_manifests, write_manifests
from uncertain_age.kaldi.sources import AudioLoader, Segment, Source

LEFT, RIGHT = speech(2)[:30011], speech(2, seed=1)[:30011]


def samples(utterance):
    return AudioLoader().load(utterance.source, utterance.segment)[0]


def test_a_round_trip_keeps_ages_labels_and_samples(tmp_path):
    mono = write_audio(tmp_path / "mono.wav", LEFT)
    call = write_audio(tmp_path / "call.sph", np.c_[LEFT, RIGHT], format="NIST", subtype="ULAW")
    original = [
        Utterance("a-1", "a", Source(str(mono)), Segment("m", 0, -1), Age(20, 29), {"sex": "f"}),
        Utterance("b-1", "b", Source(f"cat {mono} |"), Segment("p", 0.5, 1.25), Age(61, 61)),
        Utterance("c-1", "c", Source.of_file(call, 1), Segment("c", 0, -1), None, {"room": "3"}),
    ]
    write_manifests(original, tmp_path / "m")
    recordings = lhotse.load_manifest(tmp_path / "m/recordings.jsonl.gz")
    supervisions = lhotse.load_manifest(tmp_path / "m/supervisions.jsonl.gz")
    lhotse.validate_recordings_and_supervisions(recordings, supervisions)
    back = read_manifests([tmp_path / "m"], commands=True)
    for before, own, after in zip(original, supervisions, back, strict=True):
        assert (after.id, after.speaker, after.age) == (before.id, before.speaker, before.age)
        assert after.slices == before.slices
        np.testing.assert_array_equal(samples(after), samples(before))
        by_lhotse = recordings[own.recording_id].load_audio(own.channel, own.start, own.duration)
        np.testing.assert_array_equal(by_lhotse[0], samples(before))
    write_data_dir(tmp_path / "d", back)
    assert_valid_for_kaldi(tmp_path / "d")


def cut_of(tmp_path, **custom):
    recording = lhotse.Recording.from_file(write_audio(tmp_path / "r.wav", LEFT))
    supervisions = [
        lhotse.SupervisionSegment("u1", "r", 0.25, 0.5, speaker="zed", custom=custom),
        lhotse.SupervisionSegment("u2", "r", 0, 0.25, speaker="amy", gender="Female"),
    ]
    return lhotse.MonoCut("c", 1, 0.8, 0, supervisions, recording=recording)


def test_cuts_keep_their_offset_and_get_ids_that_sort(tmp_path):
    lhotse.CutSet([cut_of(tmp_path, age="34")]).to_file(tmp_path / "cuts.jsonl")
    zed, amy = read_manifests([tmp_path / "cuts.jsonl"])
    assert (zed.id, zed.age, amy.slices) == ("zed-u1", Age(34, 34), {"sex": "f"})
    np.testing.assert_allclose(samples(zed), LEFT[int(1.25 * RATE) : int(1.75 * RATE)], atol=1e-4)
    write_data_dir(tmp_path / "d", [zed, amy])
    assert_valid_for_kaldi(tmp_path / "d")


def test_what_a_data_directory_cannot_hold_is_refused(tmp_path):
    for cut, cause in [
        (cut_of(tmp_path).perturb_speed(1.1), "transforms"),
        (cut_of(tmp_path).pad(5), "MixedCut"),
        (cut_of(tmp_path, age="old"), "not an age"),
    ]:
        lhotse.CutSet([cut]).to_file(tmp_path / "cuts.jsonl")
        with pytest.raises(InputError, match=f"cuts.jsonl:1: .*{cause}"):
            read_manifests([tmp_path / "cuts.jsonl"])
