"""Whatever a user names (audio, a folder, a table, a data directory, a manifest) as requests."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from uncertain_age.age.requests import Part, Request, requests_of
from uncertain_age.audio.decode import audio_files
from uncertain_age.errors import InputError
from uncertain_age.kaldi.sources import Source

if TYPE_CHECKING:
    from uncertain_age.kaldi.datadir import Utterance

_TABLES = (".csv", ".tsv", ".txt")
_MANIFESTS = (".jsonl", ".jsonl.gz", ".json", ".json.gz")


def list_requests(names: Sequence[str], pool_segments: bool) -> Iterator[Request]:
    """In the order given, and manifests last. What cannot be listed is a request that fails."""
    manifests = [name for name in names if name.lower().endswith(_MANIFESTS)]
    groups = [[name] for name in dict.fromkeys(names) if name not in manifests]
    for group in groups + [manifests] * bool(manifests):
        try:
            yield from list(_requests(group, pool_segments))
        except (InputError, OSError) as error:
            said = (
                f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else str(error)
            )
            yield replace(_file(group[0], Path(group[0])), error=said)


def labelled_utterances(path: Path) -> "list[Utterance]":
    """Of a data directory, a table or a manifest of cuts."""
    from uncertain_age.corpora import clips, table
    from uncertain_age.kaldi.datadir import read_data_dir

    if path.is_dir():
        return read_data_dir(path)
    if path.name.lower().endswith(_MANIFESTS):
        return _manifests([path])
    return clips.to_utterances(table.read(path))


def _requests(group: Sequence[str], pool_segments: bool) -> Iterator[Request]:
    name, path = group[0], Path(group[0])
    if name.lower().endswith(_MANIFESTS):
        yield from requests_of(_manifests(list(map(Path, group))), pool_segments)
    elif (path / "wav.scp").is_file() or (path / "utt2spk").is_file():
        from uncertain_age.kaldi.datadir import read_recordings

        yield from requests_of(read_recordings(path), pool_segments)
    elif path.is_dir():
        yield from (_file(str(file), file) for file in audio_files(path))
    elif path.suffix.lower() in _TABLES:
        yield from _table(path)
    else:
        yield _file(name, path)


def _file(name: str, path: Path, speaker: str | None = None, channel: int | None = None) -> Request:
    return Request(Source.literal(path), name, (Part(name, speaker, channel),))


def _table(table: Path) -> Iterator[Request]:
    from uncertain_age.corpora.delimited import read_rows
    from uncertain_age.corpora.table import locate, speaker_of

    rows = list(read_rows(table, ("path",)))
    if not rows:
        raise InputError(f"{table}: lists no audio")
    for where, row in rows:
        try:
            path, channel = locate(row, table.parent)
            request = _file(row["path"], path, speaker_of(row), channel)
            if channel is not None:
                request = replace(
                    request, parts=(replace(request.parts[0], id=f"{row['path']}-{channel + 1}"),)
                )
            yield request
        except ValueError as error:
            yield replace(_file(row["path"], table, speaker_of(row)), error=f"{where}: {error}")


def _manifests(paths: Sequence[Path]) -> "list[Utterance]":
    from uncertain_age.kaldi.manifests import read_manifests

    return read_manifests(paths)
