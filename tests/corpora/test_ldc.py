import json
from pathlib import Path

import imitation_discs as discs
import pytest
from imitation_discs import YEARS, born, sex, write_lines
from support import ROOT, assert_valid_for_kaldi, run, write_audio

from uncertain_age.corpora import agevoxceleb, sre08_10, switchboard, timit
from uncertain_age.corpora.clips import to_utterances
from uncertain_age.errors import InputError
from uncertain_age.kaldi.datadir import read_data_dir
from uncertain_age.kaldi.sources import AudioLoader


@pytest.fixture(scope="module")
def sre(tmp_path_factory):
    root = tmp_path_factory.mktemp("sre")
    return root, discs.write_sre(root)


def side_of(u):
    file, channel = u.source.locate()
    return u.corpus, Path(file).stem.lower(), channel


def heard(u):
    return discs.heard_speaker(*AudioLoader().load(u.source))


def ages(sre, *tables, years=None):
    return {side_of(u): str(u.age) for u in to_utterances(sre08_10.read(sre[0], tables, years))}


def true_ages(sides):
    return {side: str(YEARS[side[0]] - born(speaker)) for side, speaker in sides.items()}


def test_every_sre_side_has_its_own_speakers_audio_and_age(sre, tmp_path):
    root, sides = sre
    key = discs.write_i4u(tmp_path / "I4U.key", sides)
    said = run(ROOT / "local/prepare_sre08_10.sh", "--ages", key, root, tmp_path / "d").stderr
    assert "kept 20 speakers and 76 utterances; the paper has 1597 and 9442" in said
    assert "dropped 4 recordings: an interview, or recorded by a microphone" in said
    assert_valid_for_kaldi(tmp_path / "d")
    found = read_data_dir(tmp_path / "d")
    assert {side_of(u): str(u.age) for u in found} == true_ages(sides)
    for u in found:
        speaker = sides[side_of(u)]
        assert (u.speaker, heard(u)) == (f"sre{speaker}", speaker % 100)
        assert u.slices == {"corpus": u.corpus, "sex": sex(speaker)}


def test_no_ages_is_an_error_that_says_where_to_get_them(sre):
    with pytest.raises(InputError, match=r"found no ages.*I4U\.key"):
        ages(sre)


@pytest.mark.parametrize("header", ["subjid,sex,year_of_birth", "Speaker,Sex,Year of birth"])
def test_a_year_of_recording_is_never_guessed(sre, tmp_path, caplog, header):
    rows = [f"{s},{sex(s)},{born(s)}" for s in set(sre[1].values())]
    write_lines(tmp_path / "t.csv", [header, *rows])
    assert ages(sre, tmp_path / "t.csv") == {}
    assert "dropped 76 recordings: a year of birth, but none of recording" in caplog.text
    assert ages(sre, tmp_path / "t.csv", years=YEARS) == true_ages(sre[1])


def test_a_publishers_conflicting_rows_give_no_age(sre, tmp_path):
    rows = ["subjid,year_of_birth", "9000,1940", "9000,1980", "9001,1942", "9001.0,1942.0"]
    write_lines(tmp_path / "t.csv", rows)
    assert set(ages(sre, tmp_path / "t.csv", years=YEARS).values()) == {"65"}


def write_mixer(folder, sex_of):
    people = [f"{s},{sex_of(s).upper()},{born(s) if s < 9019 else 'NA'}" for s in range(9000, 9020)]
    write_lines(folder / "mx6_subjs.csv", ["subjid,sex,yob", *people])
    calls = [f"1,{date}_120000,x,x,{a},,,,,,,,{b}" for date, a, b in CALLS]
    write_lines(folder / "mx6_calls.csv", ["call_id,call_date", *calls])
    return folder / "mx6_subjs.csv"


CALLS = [("20091005", 9002, 9003), ("20100110", 9003, 9019)]


def test_mixer_6_dates_bound_sre10_ages_only(sre, tmp_path):
    found = ages(sre, write_mixer(tmp_path, sex))
    by_speaker = {(side[0], sre[1][side]): age for side, age in found.items()}
    assert by_speaker == {("sre10", 9002): "65", ("sre10", 9003): "63-64"}


def test_mixer_6_is_refused_if_its_ids_are_other_people(sre, tmp_path):
    with pytest.raises(InputError, match="other people"):
        ages(sre, write_mixer(tmp_path, lambda s: "m"))


def test_a_users_table_of_sides(sre, tmp_path):
    rows = ["SRE08;ZZTAA.sph;A;33", "sre08;zztab;2;44,5", "sre10;zzeac;a;55"]
    write_lines(tmp_path / "t.csv", ["Corpus;Session;Channel;Age", *rows])
    assert ages(sre, tmp_path / "t.csv") == {
        ("sre08", "zztaa", 0): "33",
        ("sre08", "zztab", 1): "44.5",
        ("sre10", "zzeac", 0): "55",
    }
    write_lines(tmp_path / "t.csv", ["corpus;session;channel;age", *rows, "sre08;zztaa;1;34"])
    with pytest.raises(InputError, match=r"t\.csv:5: 34 conflicts with 33"):
        ages(sre, tmp_path / "t.csv")


def test_every_switchboard_side_has_its_own_speakers_audio_and_age(tmp_path):
    sides = discs.write_switchboard(tmp_path)
    (tmp_path / "loop").symlink_to(tmp_path)
    found = {
        (int(side_of(u)[1][3:]), side_of(u)[2]): (u.speaker, heard(u), u.age.low)
        for u in to_utterances(switchboard.read(tmp_path))
    }
    assert found == {side: (f"swb{pin}", pin % 100, age) for side, (pin, age) in sides.items()}


@pytest.mark.parametrize(
    ("reader", "sought"),
    [
        (sre08_10, "model.key"),
        (switchboard, "callinfo.tbl"),
        (timit, "SPKRINFO.TXT"),
        (agevoxceleb, "utt2age.train"),
    ],
)
def test_an_unexpected_layout_names_what_was_sought_and_where(tmp_path, reader, sought):
    with pytest.raises(InputError, match=f"{tmp_path}: .*{sought}"):
        list(reader.read(tmp_path))


@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_timit(tmp_path, case):
    rows = ["; a comment", "ZZQ0  F  3  TRN  02/11/86  07/04/58  5'06\"  WHT  BS"]
    write_lines(tmp_path / case("doc/spkrinfo.txt"), [*rows, "ZZR0 M 1 TST 02/11/86 ??/??/??"])
    for name in (
        "train/dr3/fzzq0/sa1.wav",
        "train/dr3/fzzq0/sa1.wav.wav",
        "test/dr1/mzzr0/sx9.wav",
    ):
        write_audio(tmp_path / case(name), format="NIST")
    (u,) = to_utterances(timit.read(tmp_path))
    assert (u.speaker, str(u.age), u.slices["split"]) == ("timit_fzzq0", "27.6", "train")


def test_agevoxceleb(tmp_path):
    write_lines(tmp_path / "utt2age.test", ["id1/Ab/00001 43", "id1/Cd/00001 50", "id2/x/00001 9"])
    for name in ("dev/aac/id1/Ab/00001.wav", "test/aac/id1/Cd/00001.wav"):
        write_audio(tmp_path / name)
    found = to_utterances(agevoxceleb.read(tmp_path))
    assert [(u.speaker, str(u.age), u.slices["split"]) for u in found] == [
        ("id1", "43", "test"),
        ("id1", "50", "test"),
    ]


def test_the_papers_experiment_runs_to_both_tables(sre, tiny_system, tmp_path):
    discs.write_switchboard(tmp_path / "swbd")
    births = [f"{s},{born(s)}" for s in set(sre[1].values())]
    write_lines(tmp_path / "births.csv", ["subjid,year_of_birth", *births])
    printed = run(
        *(ROOT / "egs/sre08_10/run.sh", "--corpus-dir", sre[0], "--swbd-dir", tmp_path / "swbd"),
        *("--ages", tmp_path / "births.csv", "--recording-year", "sre08=2007,sre10=2010"),
        *("--system", tiny_system, "--epochs", 1, "--work-dir", tmp_path),
    ).stdout
    assert "The true ages of 76 utterances are approximate" in printed
    for table, folds, utterances, paper in ((1, 15, 76, "−7208.27"), (2, 1, 8, "−4.80")):
        score = tmp_path / f"exp/tiny_table{table}/score"
        metrics = json.loads((score / "metrics.json").read_text())
        assert (metrics["folds"], metrics["utterances"]) == (folds, utterances)
        assert metrics["speakers_seen_in_training"] == []
        assert paper in (score / "report.html").read_text()
