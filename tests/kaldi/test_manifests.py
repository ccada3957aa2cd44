import dataclasses
import gzip
from unittest import mock

import lhotse
import numpy as np
import pytest
from in_process import step
from support import RATE, assert_valid_for_kaldi, lines, speech, write_audio

from uncertain_age.errors import InputError
from uncertain_age.kaldi.datadir import Utterance, read_data_dir, write_data_dir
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
        (cut_of(tmp_path, age=50, age_min=20, age_max=29), "conflicts"),
        (cut_of(tmp_path, age_max=29), "needs both"),
    ]:
        lhotse.CutSet([cut]).to_file(tmp_path / "cuts.jsonl")
        with pytest.raises(InputError, match=f"cuts.jsonl:1: .*{cause}"):
            read_manifests([tmp_path / "cuts.jsonl"])


def test_a_command_is_copied_to_wav_scp_but_never_run(tmp_path):
    cut = cut_of(tmp_path)
    cut.recording.sources = [lhotse.AudioSource("command", [0], f"touch {tmp_path}/sprung")]
    lhotse.CutSet([cut]).to_file(path := tmp_path / "cuts.jsonl")
    with pytest.raises(InputError, match=r"cuts\.jsonl:1: u1: .*from-lhotse"):
        read_manifests([path])
    step("predict", path, status=1)
    step("from-lhotse", path, tmp_path / "d")
    assert lines(tmp_path / "d/wav.scp") == {"r": f"touch {tmp_path}/sprung |"}
    assert not (tmp_path / "sprung").exists()


def test_two_recordings_of_one_id_are_not_mixed_up(tmp_path):
    for name in "ab":
        lhotse.CutSet([cut_of(tmp_path / name)]).to_file(tmp_path / f"{name}.jsonl")
    with pytest.raises(InputError, match=r"b\.jsonl:1: another recording has the id 'r'"):
        read_manifests([tmp_path])


def test_one_channel_and_both_of_a_recording_get_their_own_entries(tmp_path):
    path = write_audio(tmp_path / "r.wav", np.c_[0 * LEFT, RIGHT])
    one = lhotse.SupervisionSegment("a", "r", 0, 1, channel=0)
    both = dataclasses.replace(one, id="b", channel=[0, 1])
    lhotse.RecordingSet([lhotse.Recording.from_file(path)]).to_file(tmp_path / "r.jsonl")
    lhotse.SupervisionSet([one, both]).to_file(tmp_path / "s.jsonl")
    write_data_dir(tmp_path / "d", read_manifests([tmp_path]))
    assert [samples(u).any() for u in read_data_dir(tmp_path / "d")] == [False, True]


def test_a_recording_is_decoded_once_for_all_its_segments(tmp_path):
    source = Source(str(write_audio(tmp_path / "r.wav", np.c_[0 * LEFT, RIGHT])))
    given = [Utterance(f"u{n}", "s", source, Segment("r", n / 10, 1)) for n in range(5)]
    with mock.patch.object(Source, "load", autospec=True, side_effect=Source.load) as load:
        write_manifests(given, tmp_path)
    assert load.call_count == 1
    assert {s.channel for s in lhotse.load_manifest(tmp_path / "supervisions.jsonl.gz")} == {1}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: gzip.compress(text)[:-20], "ended before"),
        (lambda text: text, "Not a gzipped file"),
        (lambda text: gzip.compress(text[:-20]), "truncated, or not a JSONL"),
        (lambda text: gzip.compress(text.replace(b"MonoCut", rb"a\nb")), "'a b'"),
        (lambda text: gzip.compress(b"[" * 9999), "not a lhotse manifest"),
        (lambda text: gzip.compress(text.replace(b"0.25", b'"0.25"')), "not a lhotse manifest"),
        (lambda text: gzip.compress(text.replace(b'"Female"', b"2")), "not a lhotse manifest"),
        (lambda text: gzip.compress(b"\xef\xbb\xbf" + text + b"\r\n\r\n"), None),
    ],
)
def test_damage_is_one_line_and_blank_lines_are_none(tmp_path, change, cause):
    lhotse.CutSet([cut_of(tmp_path)]).to_file(plain := tmp_path / "c.jsonl")
    (path := tmp_path / "c.jsonl.gz").write_bytes(change(plain.read_bytes()))
    if cause:
        with pytest.raises(InputError, match=f"c.jsonl.gz:1: .*{cause}"):
            read_manifests([path])
    else:
        assert read_manifests([path]) == read_manifests([plain])
