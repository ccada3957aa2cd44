import csv
import functools
import http.server
import tarfile
import threading

import numpy as np
import pytest
import soundfile
from support import (
    DATA,
    ROOT,
    assert_valid_for_kaldi,
    needs_data,
    run,
    speech,
    write_audio,
    write_files,
)

from uncertain_age.corpora import common_voice, crema_d, speechocean762
from uncertain_age.corpora.clips import to_utterances
from uncertain_age.corpora.joining import join_speakers
from uncertain_age.corpora.simulated import simulate
from uncertain_age.errors import InputError
from uncertain_age.kaldi.datadir import Utterance, read_data_dir
from uncertain_age.kaldi.labels import Age
from uncertain_age.kaldi.sources import Source


def facts(records):
    return [(u.speaker, str(u.age), u.slices.get("sex")) for u in to_utterances(records)]


@pytest.fixture
def ocean(tmp_path):
    root = tmp_path / "site/speechocean762"
    for split, speaker, age in (("train", "0001", 6), ("test", "1027", 37)):
        write_audio(root / f"WAVE/SPEAKER{speaker}/0{speaker}1.WAV")
        write_files(
            root / split,
            wav_scp=f"0{speaker}1\tWAVE/SPEAKER{speaker}/0{speaker}1.WAV\n",
            utt2spk=f"0{speaker}1 {speaker}\n",
            spk2age=f"{speaker}\t{age}\n",
            spk2gender=f"{speaker}\tm\n",
        )
    return root


OCEAN_FACTS = [("ocean0001", "6", "m"), ("ocean1027", "37", "m")]


def test_speechocean762_as_published(ocean):
    assert facts(speechocean762.read(ocean)) == OCEAN_FACTS
    assert facts(speechocean762.read(ocean.parent)) == OCEAN_FACTS


def test_a_corpus_cannot_run_a_command(ocean, tmp_path):
    write_files(ocean / "train", wav_scp=f"000011 touch {tmp_path}/sprung |\n")
    assert facts(speechocean762.read(ocean)) == OCEAN_FACTS[1:]
    assert not (tmp_path / "sprung").exists()


def test_a_download_is_whole_or_absent_and_happens_once(ocean, tmp_path):
    with tarfile.open(ocean.parent / "good.tgz", "w:gz") as tar:
        tar.add(ocean, ocean.name)
    (ocean.parent / "cut.tgz").write_bytes((ocean.parent / "good.tgz").read_bytes()[:5000])
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=ocean.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site, folder = f"http://127.0.0.1:{server.server_port}", tmp_path / "downloads"
        for name in ("cut.tgz", "absent.tgz"):
            with pytest.raises(InputError, match=name):
                speechocean762.download(folder, f"{site}/{name}")
            assert not list(folder.glob("[!.]*"))
        speechocean762.download(folder, f"{site}/good.tgz")
        root = speechocean762.download(folder, f"{site}/absent.tgz")
        server.shutdown()
    assert facts(speechocean762.read(root)) == OCEAN_FACTS


def test_crema_d_as_published(tmp_path, caplog):
    (tmp_path / "VideoDemographics.csv").write_text('"ActorID","Age","Sex"\n1001,51,"Male"\n')
    for name in ("1001_DFA_ANG_XX.wav", "1099_DFA_ANG_XX.wav"):
        write_audio(tmp_path / "AudioWAV" / name)
    assert facts(crema_d.read(tmp_path)) == [("crema1001", "51", "m")]
    assert "dropped 1" in caplog.text
    (tmp_path / "VideoDemographics.csv").write_text("ActorID,Age,Sex\n1001,51,M\n1001,15,M\n")
    with pytest.raises(InputError, match=r"csv:3: .*another age or sex at .*csv:2"):
        facts(crema_d.read(tmp_path))


def test_common_voice_as_published(tmp_path):
    language = tmp_path / "cv-corpus-17.0/en"
    rows = [
        "client_id\tpath\tsentence_id\tsentence\tage\tgender",
        'aaaa\t1.mp3\tx\t"An open quote\tfourties\tfemale_feminine',
        "bbbb\t2.mp3\t\t\tteens\tdo_not_wish_to_say",
        "cccc\t3.mp3\tx\tNo age.\t\t",
    ]
    for number in "123":
        write_audio(language / f"clips/{number}.mp3")
    (language / "validated.tsv").write_text("\n".join(rows))
    expected = [("cvaaaa", "40-49", "f"), ("cvbbbb", "13-19", None)]
    assert facts(common_voice.read(tmp_path)) == facts(common_voice.read(language)) == expected


@needs_data
@pytest.mark.parametrize("corpus", ["speechocean762", "crema_d", "common_voice"])
def test_real_corpora_agree_with_their_manifest(tmp_path, corpus):
    run(ROOT / f"local/prepare_{corpus}.sh", DATA / "speech" / corpus, tmp_path)
    assert_valid_for_kaldi(tmp_path)
    with (DATA / "speech/manifest.tsv").open() as manifest:
        expected = {
            str(DATA / "speech" / r["path"]): (r["speaker"], int(r["age_min"]), int(r["age_max"]))
            for r in csv.DictReader(manifest, delimiter="\t")
            if r["corpus"] == corpus
        }
    found = read_data_dir(tmp_path)
    assert {u.source.locate()[0]: (u.speaker, u.age.low, u.age.high) for u in found} == expected


def test_joining_keeps_the_audio_and_never_blends_ages(tmp_path):
    parts = [speech(0.5, seed) for seed in range(3)]
    utterances = [
        Utterance(
            f"s-{n}",
            "s",
            Source(str(write_audio(tmp_path / f"{n}.wav", part))),
            age=Age(age, age),
            slices={"sex": "f", "take": str(n)},
        )
        for n, (part, age) in enumerate(zip(parts, (20, 20, 50), strict=True))
    ]
    young, old = sorted(join_speakers(utterances, tmp_path / "j"), key=lambda u: u.age.low)
    assert (young.age.low, young.slices, old.age.low) == (20, {"sex": "f"}, 50)
    joined = soundfile.read(young.source.entry)[0]
    np.testing.assert_allclose(joined, np.concatenate(parts[:2]), atol=1e-4)


def test_simulated_alignments_tile_the_audio_and_mark_its_pauses(tmp_path):
    utterances = to_utterances(simulate(tmp_path, 3))
    ctm = [line.split() for line in (tmp_path / "phones.ctm").read_text().splitlines()]
    assert {row[0] for row in ctm} == {u.id for u in utterances}
    for u in utterances:
        samples, rate = soundfile.read(u.source.entry)
        starts, lengths = np.array([row[2:4] for row in ctm if row[0] == u.id], float).T
        np.testing.assert_allclose(starts + lengths, [*starts[1:], len(samples) / rate], atol=1e-6)
        pause = samples[: int(lengths[0] * rate)]
        snr = 10 * np.log10(samples.var() / pause.var() - 1)
        assert snr == pytest.approx(int(u.slices["snr_db"]), abs=2)
