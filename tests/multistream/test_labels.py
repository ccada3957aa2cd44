import made_posteriors as made
import numpy as np
import pytest
from support import ROOT, assert_valid_for_kaldi, needs_kaldi, run, write_audio, write_files

from uncertain_age.corpora import arctic
from uncertain_age.corpora.clips import to_utterances
from uncertain_age.errors import InputError
from uncertain_age.kaldi.ctm import Phone, read_ali_dir, read_ctm
from uncertain_age.kaldi.datadir import Utterance, read_data_dir
from uncertain_age.multistream.corpus import Corpus, tidy
from uncertain_age.multistream.options import Options

TIMIT_61 = """aa ae ah ao aw ax ax-h axr ay b bcl ch d dcl dh dx eh el em en eng epi er ey f g gcl
h# hh hv ih ix iy jh k kcl l m n ng nx ow oy p pau pcl q r s sh t tcl th uh uw ux v w y z zh"""
USUAL_39 = """aa ae ah aw ay b ch d dh dx eh er ey f g hh ih iy jh k l m n ng ow oy p r s sh sil t
th uh uw v w y z"""


def timed(names):
    return [Phone(name, n, n + 1) for n, name in enumerate(names.split())]


def test_61_phones_fold_to_39():
    assert sorted({p.name for p in tidy(timed(TIMIT_61), True)}) == USUAL_39.split()
    assert tidy(timed("h# tcl t AO1 q ix"), True) == [
        ("sil", 0, 2),
        ("t", 2, 3),
        ("aa", 3, 5),
        ("ih", 5, 6),
    ]
    assert [p.name for p in tidy(timed("SIL q A a"), False)] == ["sil", "q", "A", "a"]


def test_sets_share_no_speaker_and_frames_get_their_phones():
    utterances = [Utterance(f"{s}-{n}", f"s{s}") for s in range(20) for n in range(9)]
    phones = [Phone("b", 0.02, 0.05), Phone("a", 0.05, 0.07), Phone("pau", 0.1, 0.12)]
    corpus = Corpus.of(utterances, {u.id: phones for u in utterances}, False, Options())
    speakers = [{u.speaker for u in own} for own in corpus.sets.values()]
    assert ([len(own) for own in speakers], len(set.union(*speakers))) == ([17, 1, 2], 20)
    labels = corpus.labels(utterances[0], np.array([0.01, 0.03, 0.06, 0.09, 0.2]))
    assert [corpus.names[n] for n in labels] == ["sil", "b", "a", "sil", "sil"]


@pytest.mark.parametrize("line", ["u 1 0.1 a", "u 1 0,1 0,2 a", "u 1 -1 2 a", "u,1,0.1,0.2,a"])
def test_a_bad_ctm_line_is_named(tmp_path, line):
    path = write_files(tmp_path, ctm=f";; a comment\r\n\r\nu 1 0 0.1 a 0.9\r\n{line}\r\n") / "ctm"
    with pytest.raises(InputError, match="ctm:4: expected an utterance"):
        read_ctm(path)


def test_arctic_as_it_is_published(tmp_path):
    for n in range(12):
        write_audio(tmp_path / f"wav/arctic_a{n:04d}.wav")
    write_files(
        tmp_path / "lab", **{"arctic_a0011.lab": "nfields 1\n#\n0.20 125 pau\n0.45 125 ao\n"}
    )
    utterances = to_utterances(arctic.read(tmp_path))
    assert [u.slices["split"] for u in utterances] == ["train"] * 10 + ["dev", "test"]
    assert arctic.phones(tmp_path, utterances) == {
        utterances[11].id: [("pau", 0, 0.2), ("ao", 0.2, 0.45)]
    }


@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_timit_has_kaldis_sets_and_no_sa_sentences(tmp_path, case):
    for name in (
        "train/dr1/fzzq0/si1",
        "train/dr1/fzzq0/sa1",
        "test/dr1/mdab0/sx2",
        "test/dr1/faks0/sx3",
        "test/dr1/mzzr0/sx4",
    ):
        write_audio(tmp_path / "disc" / case(f"{name}.wav"), format="NIST")
        (tmp_path / "disc" / case(f"{name}.phn")).write_text("0 1600 h#\n1600 4000 ix\n")
    said = run(
        ROOT / "egs/timit/run.sh",
        "--corpus-dir",
        tmp_path / "disc",
        "--work-dir",
        tmp_path,
        status=1,
    )
    assert "the train set has 1 labelled utterances; it needs 9" in said.stderr
    assert_valid_for_kaldi(data := tmp_path / "data/timit_phones")
    found = read_data_dir(data)
    assert {u.speaker[6:]: u.slices["split"] for u in found} == {
        "fzzq0": "train",
        "faks0": "dev",
        "mdab0": "test",
    }
    assert read_ctm(data / "phones.ctm") == {
        u.id: [("h#", 0, 0.1), ("ix", 0.1, 0.25)] for u in found
    }


@needs_kaldi
def test_kaldis_alignment_folder(tmp_path):
    made.kaldi_model(tmp_path, [np.repeat([0, 4, 2], [10, 5, 25])])
    (tmp_path / "frame_subsampling_factor").write_text("3\n")
    names, *times = zip(*read_ali_dir(tmp_path)["u000"], strict=True)
    assert (names, times[1]) == (("p0", "p4", "p2"), pytest.approx((0.3, 0.45, 1.2)))
