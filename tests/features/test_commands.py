import kaldiio
import lhotse
import numpy as np
import pytest
from support import (
    RATE,
    ROOT,
    assert_valid_for_kaldi,
    cli,
    lines,
    needs_kaldi,
    run,
    speech,
    write_audio,
    write_files,
)

from uncertain_age.audio.signal import resample
from uncertain_age.errors import InputError
from uncertain_age.features.extractor import Extractor
from uncertain_age.features.lhotse import AgeFeatures
from uncertain_age.features.options import FeatureOptions, MfccOptions

CONF = ROOT / "conf"
MAKE = ROOT / "steps/make_features.sh"


@pytest.fixture
def data(tmp_path):
    paths = {
        key: write_audio(tmp_path / f"{key}.wav", resample(speech(seconds), RATE, 8000), 8000)
        for key, seconds in (("a", 1), ("b", 2), ("c", 8))
    }
    return write_files(
        tmp_path / "data",
        wav_scp="".join(f"{key} {path}\n" for key, path in paths.items()),
        utt2spk="a s\nb s\nc s\n",
        spk2utt="s a b c\n",
    )


def load(path):
    return dict(kaldiio.load_ark(str(path)))


@needs_kaldi
@pytest.mark.parametrize("cmvn", [(CONF / "cmvn.conf").read_text(), "--cmn-window=200\n"])
def test_the_command_equals_kaldis_pipeline(data, cmvn):
    write_files(data, cmvn=cmvn)
    script = f"""set -euo pipefail
    compute-mfcc-feats --config={CONF}/mfcc.conf scp:wav.scp ark:mfcc
    compute-vad --config={CONF}/vad.conf ark:mfcc ark:their_vad
    compute-kaldi-pitch-feats --config={CONF}/pitch.conf scp:wav.scp ark:- |
      process-kaldi-pitch-feats --delta-pitch-noise-stddev=0 ark:- ark:pitch
    add-deltas --config={CONF}/delta.conf ark:mfcc ark:- |
      apply-cmvn-sliding --config=cmvn ark:- ark:- |
      paste-feats --length-tolerance=2 ark:- ark:pitch ark:theirs"""
    run("bash", "-c", script, cwd=data)
    configs = ["--mfcc-config", CONF / "mfcc.conf", "--pitch-config", CONF / "pitch.conf"]
    outputs = ["--write-vad", "ark:our_vad", "scp:wav.scp", "ark:ours"]
    cli("features", *configs, "--cmvn_config=cmvn", *outputs, cwd=data)
    ours, theirs = (np.concatenate([*load(data / n).values()]) for n in ("ours", "theirs"))
    assert np.abs(ours - theirs)[:, :60].max() < 0.01
    assert (np.abs(ours - theirs).max(axis=1) < 0.01).mean() >= 0.99
    assert (data / "our_vad").read_bytes() == (data / "their_vad").read_bytes()


def test_a_broken_entry_costs_only_itself(data):
    with (data / "wav.scp").open("a") as scp:
        scp.write(f"gone /no/such.wav\npipe cat {data}/../a.wav; false |\n")
        scp.write(f"tiny {write_audio(data / 't.wav', np.zeros(50))}\n")
    said = cli("features", "scp:wav.scp", "ark,scp:f.ark,f.scp", cwd=data, status=1).stderr
    for expected in ("gone: /no/such.wav: No such file", "failed with status 1", "too short"):
        assert expected in said
    assert {key: m.shape[1] for key, m in load(data / "f.ark").items()} == dict.fromkeys("abc", 63)


def test_total_failure_keeps_the_earlier_archive(tmp_path):
    write_files(tmp_path, wav_scp="u false |\n", out="earlier")
    cli("features", "scp:wav.scp", "ark:out", cwd=tmp_path, status=1)
    assert (tmp_path / "out").read_text() == "earlier"


def test_any_length_or_silence_gives_finite_features_and_one_vad_value_a_frame():
    for samples in (np.zeros(8000), np.ones(8000), speech()[: 199 + 80], speech()[:200]):
        result = Extractor()(samples, 8000)
        assert np.isfinite(result.matrix).all()
        assert len(result.vad) == len(result.matrix) == 1 + (len(samples) - 200) // 80
    assert not Extractor()(np.zeros(8000), 8000).vad.any()


@pytest.mark.parametrize(
    "samples", [np.zeros(999, np.int16), np.full(999, 2e4), np.zeros((2, 999))]
)
def test_samples_on_another_scale_are_refused(samples):
    with pytest.raises(InputError, match="samples"):
        Extractor()(samples, 8000)


def test_the_step_skips_finished_work_and_follows_changes(data):
    write_files(data, feats_scp="a theirs.ark:2\n")
    run(MAKE, "--nj", 2, data)
    assert_valid_for_kaldi(data)
    assert (data / ".backup/feats.scp").read_text() == "a theirs.ark:2\n"
    assert "up to date" in run(MAKE, "--nj", 3, data).stderr
    before = lines(data / "feats.scp")
    write_audio(data / "../c.wav", np.zeros(8000), 8000)
    assert "1 job(s)" in run(MAKE, "--nj", 2, data).stderr
    assert lines(data / "feats.scp")["a"] == before["a"]
    assert (lines(data / "utt2num_frames")["c"], lines(data / "utt2dur")["c"]) == ("98", "1")
    assert len(list((data / "features").glob("*.vad.ark"))) == 2


def test_bad_audio_fails_the_step_unless_it_is_to_be_skipped(data):
    (data / "../b.wav").write_bytes(b"")
    said = run(MAKE, "--nj", 1, data, status=1).stderr
    for expected in ("features.1.log: b: ", "b.wav: empty", "--skip-bad true"):
        assert expected in said
    assert not (data / "feats.scp").exists()
    run(MAKE, "--nj", 1, "--skip-bad", "true", data)
    assert (list(lines(data / "feats.scp")), list(lines(data / "utt2error"))) == (["a", "c"], ["b"])


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_lhotse_stores_and_loads_our_features(tmp_path, rate):
    path = write_audio(tmp_path / "a.wav", resample(speech(2)[:30123], RATE, rate), rate)
    cuts = lhotse.CutSet([lhotse.Recording.from_file(path).to_cut()])
    cuts = cuts.compute_and_store_features(
        AgeFeatures(), tmp_path / "feats", storage_type=lhotse.NumpyFilesWriter
    )
    lhotse.validate(cuts, read_data=True)
    direct = Extractor()(cuts[0].load_audio()[0], rate).matrix
    np.testing.assert_array_equal(cuts[0].load_features()[1 : 1 + len(direct)], direct)


def test_the_lhotse_extractor_keeps_its_options_in_yaml(tmp_path):
    options = FeatureOptions(mfcc=MfccOptions(sample_frequency=8000.0, num_ceps=5))
    AgeFeatures(options).to_yaml(tmp_path / "e.yaml")
    loaded = lhotse.FeatureExtractor.from_yaml(tmp_path / "e.yaml")
    assert (loaded.config, loaded.feature_dim(8000)) == (options, 18)


def test_a_rerun_launches_only_the_jobs_that_failed(data):
    for key in "ac":
        (data / f"../{key}.wav").rename(data / f"{key}.away")
    run(MAKE, "--nj", 3, data, status=1)
    for key in "ac":
        (data / f"{key}.away").rename(data / f"../{key}.wav")
    before = (data / "log/features.2.log").read_text()
    assert "2 job(s)" in run(MAKE, "--nj", 3, data).stderr
    assert (data / "log/features.2.log").read_text() == before
    assert list(lines(data / "feats.scp")) == ["a", "b", "c"]
