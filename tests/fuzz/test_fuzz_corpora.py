import csv
import io
import json
import shutil
from pathlib import Path

import imitation_discs as discs
import pytest
from damage import damaged, result_or_refusal
from hypothesis import given
from hypothesis import strategies as st

from uncertain_age.corpora import (
    agevoxceleb,
    arctic,
    common_voice,
    crema_d,
    speechocean762,
    sre08_10,
    switchboard,
    table,
    timit,
)
from uncertain_age.corpora.clips import to_utterances
from uncertain_age.corpora.delimited import read_rows
from uncertain_age.kaldi.datadir import _as_tables
from uncertain_age.kaldi.ids import sort_alike
from uncertain_age.kaldi.manifests import read_manifests
from uncertain_age.kaldi.tables import encode_table

pytestmark = pytest.mark.usefixtures("confined")


def assert_sound(utterances):
    """They can be written for Kaldi, their ages are possible, and none runs a command."""
    for name, rows in _as_tables(utterances).items():
        assert "/" not in name
        assert len(name.encode()) < 230
        assert encode_table(rows).count(b"\n") == len(rows)
    assert sort_alike({u.id: u.speaker for u in utterances})
    assert len({u.id for u in utterances}) == len(utterances)
    for u in utterances:
        assert u.source.locate()[0] is not None
        assert u.age is None or 0 < u.age.midpoint <= 120


TABLES = [
    b"path,speaker,age,sex,channel\na.flac,007,34.5,f,1\nb.flac,J D,20-29,m,B\n",
    b'Study\r\n\r\n"Path";Speaker;age_min;age_max;x\r\n"a.flac";"a;b";3,5;4;\r\nb.flac;a;5;6;y\r\n',
]


@given(damaged(TABLES))
def test_a_table(data):
    for name in ("a.flac", "b.flac"):
        Path(name).touch()
    Path("t.csv").write_bytes(data)
    with result_or_refusal("t.csv", "speaker id", lines=11):
        assert_sound(to_utterances(table.read(Path("t.csv"))))


CELLS = st.text("a1 é,;|\t\"'", max_size=6).map(str.strip)


@given(
    st.lists(st.tuples(CELLS, CELLS.map("x{}".format)), max_size=4),
    st.sampled_from("\t,;|"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_csv_writes_is_read_back(rows, delimiter, end, quoting):
    writer = csv.writer(
        text := io.StringIO(), delimiter=delimiter, lineterminator=end, quoting=quoting
    )
    writer.writerows([("Path", "Note"), *rows])
    Path("t.csv").write_bytes(text.getvalue().encode("utf-8-sig"))
    assert [(r["path"], r["note"]) for _, r in read_rows(Path("t.csv"), ["path"])] == rows


RECORDING = {
    "id": "r",
    "sources": [{"type": "file", "channels": [0, 1], "source": "a.flac"}],
    "sampling_rate": 8000,
    "num_samples": 16000,
    "duration": 2.0,
    "channel_ids": [0, 1],
}
SUPERVISION = {"id": "u", "recording_id": "r", "start": 0.5, "duration": 1.0, "channel": 1}
SUPERVISION |= {"text": "a", "speaker": "s", "gender": "f", "custom": {"age": 30, "room": "b"}}
CUT = {"id": "c", "start": 0.25, "duration": 1.5, "channel": 1, "type": "MonoCut"}
CUT |= {"supervisions": [SUPERVISION], "recording": RECORDING}
MANIFESTS = [[RECORDING, SUPERVISION, SUPERVISION | {"id": "v", "channel": [0, 1]}], [CUT]]
JSON = st.sampled_from(
    [None, True, 0, -1, 1.5, 1e308, 10**400, float("nan"), [], [0], [[]], [{}], {}, {"width": 1}]
) | st.sampled_from(["", " ", "a\nb", "\0", "\ud800", "a |", "'", "command", "url", "MixedCut"])


@st.composite
def retyped(draw, value):
    """With one field, at any depth, left out or replaced."""
    if not isinstance(value, dict | list) or not draw(st.integers(0, 9)):
        return draw(JSON)
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    changed = value.copy()
    if draw(st.integers(0, 9)):
        changed[key] = draw(retyped(value[key]))
    else:
        del changed[key]
    return changed


def jsonl(items):
    return "\n".join(map(json.dumps, items if isinstance(items, list) else [items])).encode()


@given(damaged(list(map(jsonl, MANIFESTS))) | st.one_of(*map(retyped, MANIFESTS)).map(jsonl))
def test_a_manifest(data):
    Path("m.jsonl").write_bytes(data)
    with result_or_refusal("m.jsonl", "Kaldi", "two different recordings"):
        assert_sound(read_manifests([Path("m.jsonl")]))


CORPORA = {
    "sre/mx6_subjs.csv": "subjid,sex,yob\n9002,M,1944",
    "sre/mx6_calls.csv": "call_id,call_date\n1,20091005_120000,x,x,9002,,,,,,,,9003",
    "sre/NIST_SRE08_speaker.csv": "subjid,sex,year_of_birth\n9001,f,1942",
    "sre/sides.csv": "corpus;session;channel;age\nsre08;zztab.sph;2;44,5",
    "sre/births.csv": "speaker,year of birth\n9000,1940",
    "timit/doc/spkrinfo.txt": "; note\nZZQ0 F 3 TRN 02/11/86 07/04/58 5'06\" WHT BS",
    "timit/train/dr3/fzzq0/sx1.phn": "0 3000 h#\n3000 4000 aa",
    "vox/utt2age.test": "id1/Ab/00001 43\nid2/x/00001 9",
    "arctic/lab/arctic_a1.lab": "separator ;\n#\n0.2 125 pau\n0.35 125 ao",
    "crema/VideoDemographics.csv": '"ActorID","Age","Sex"\n1001,51,"Male"',
    "voice/validated.tsv": 'client_id\tpath\tsentence\tage\tgender\naa\t1.mp3\t"A\tteens\tmale',
    **{
        f"ocean/{split}/{name}": f"{n}1 {value}"
        for n, split in enumerate(("train", "test"))
        for name, value in (("wav.scp", f"WAVE/{n}.flac"), ("utt2spk", f"{n}1"), ("spk2age", 9))
    },
}
AUDIO = """timit/train/dr3/fzzq0/sx1.wav vox/aac/id1/Ab/00001.m4a arctic/wav/arctic_a1.flac
crema/AudioWAV/1001_DFA_ANG_XX.flac voice/clips/1.mp3 ocean/WAVE/0.flac ocean/WAVE/1.flac"""
READERS = {
    "sre": sre08_10,
    "swb": switchboard,
    "timit": timit,
    "vox": agevoxceleb,
    "arctic": arctic,
    "crema": crema_d,
    "voice": common_voice,
    "ocean": speechocean762,
}


def read_corpus(folder):
    reader, own = READERS[folder.name], [folder / "sides.csv", folder / "births.csv"]
    records = reader.read(folder, *((own, discs.YEARS) if reader is sre08_10 else ()))
    assert_sound(utterances := to_utterances(records))
    if hasattr(reader, "phones"):
        assert all(p.end < 1e8 for own in reader.phones(folder, utterances).values() for p in own)
    return utterances


@pytest.fixture(scope="module")
def corpora(tmp_path_factory):
    root = tmp_path_factory.mktemp("corpora")
    discs.write_i4u(root / "sre/I4U.key", discs.write_sre(root / "sre", count=3))
    discs.write_switchboard(root / "swb")
    for release in ("LDC2002S06", "LDC2004S07"):
        shutil.rmtree(root / "swb" / release)
    for name, text in CORPORA.items():
        discs.write_lines(root / name, text.split("\n"))
    listings = [p for p in sorted(root.rglob("*")) if p.is_file() and p.suffix.lower() != ".sph"]
    for name in AUDIO.split():
        discs.write_lines(root / name, [])
    assert all(read_corpus(root / name) for name in READERS)
    return root, listings


@given(st.data())
def test_the_listings_of_each_corpus(corpora, data):
    root, listings = corpora
    path = root / data.draw(st.sampled_from([p.relative_to(root) for p in listings]))
    intact, folder = path.read_bytes(), root / path.relative_to(root).parts[0]
    try:
        path.write_bytes(data.draw(damaged([intact])))
        with result_or_refusal(folder, "Mixer 6", "Kaldi"):
            read_corpus(folder)
    finally:
        path.write_bytes(intact)
