"""Mozilla Common Voice: one language's folder, or a folder of them (CC0)."""

from collections.abc import Iterator
from pathlib import Path

from uncertain_age.corpora.clips import Clip, Dropped, find_audio
from uncertain_age.corpora.delimited import read_rows
from uncertain_age.errors import InputError
from uncertain_age.kaldi.labels import Age, parse_sex

# "fourties" is the corpus's spelling.
_DECADES = ("twenties", "thirties", "fourties", "fifties", "sixties", "seventies", "eighties")
_AGES = {name: Age(20 + 10 * n, 29 + 10 * n) for n, name in enumerate(_DECADES)}
_AGES |= {"teens": Age(13, 19), "forties": Age(40, 49), "nineties": Age(90, 99)}


def read(folder: Path) -> Iterator[Clip | Dropped]:
    # A download unpacks to <release>/<language>/validated.tsv.
    tables = [path for depth in range(3) for path in folder.glob("*/" * depth + "validated.tsv")]
    if not tables:
        raise InputError(f"{folder}: no validated.tsv here, or up to two folders below")
    for table in sorted(tables):
        # Sentences hold unbalanced quotation marks.
        for where, row in read_rows(table, ("client_id", "path", "age"), quoted=False):
            if not row["client_id"]:
                raise InputError(f"{where}: no client_id")
            if not row["age"]:
                yield Dropped("the speaker gave no age")
            elif row["age"].lower() not in _AGES:
                raise InputError(f"{where}: unknown age group '{row['age']}'")
            elif path := find_audio(table.parent / "clips" / row["path"]):
                slices = {"corpus": "common_voice", "locale": table.resolve().parent.name}
                if sex := parse_sex(row.get("gender", "")):
                    slices["sex"] = sex
                speaker = f"cv{row['client_id'][:12]}"
                yield Clip(path, speaker, _AGES[row["age"].lower()], where, slices)
            else:
                yield Dropped("no audio file in clips/")
