"""Telephone speech of the core conditions of NIST SRE 2008 and 2010, whichever are present."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from uncertain_age.corpora.clips import APPROXIMATE, Clip, Dropped, undisputed
from uncertain_age.corpora.discs import Discs, channel_of, read_fields, stem_of
from uncertain_age.corpora.sre_ages import AgeTables, Side
from uncertain_age.errors import InputError
from uncertain_age.kaldi.labels import parse_sex
from uncertain_age.kaldi.tables import split_lines
from uncertain_age.storage.files import read_text

PAPER_COUNTS = 1597, 9442  # speakers and utterances
_SRE08_MODELS, _SRE10_MODELS = "NIST_SRE08_short2.model.key", "coreext.modelkey.csv"
_NOT_TELEPHONE = "an interview, or recorded by a microphone"

# A side that the keys list, and why it is not wanted, if so.
_Listed = Iterator[tuple[Side, str | None]]


def read(
    folder: Path, ages: Sequence[Path] = (), years: Mapping[str, int] | None = None
) -> Iterator[Clip | Dropped]:
    discs = Discs(folder)
    readers = [
        own for key, own in ((_SRE08_MODELS, _sre08), (_SRE10_MODELS, _sre10)) if discs.find(key)
    ]
    if not readers:
        raise InputError(
            f"{folder}: found neither {_SRE08_MODELS} (on the SRE08 test disc, LDC2011S08) nor "
            f"{_SRE10_MODELS} (LDC2017S06) in any folder below"
        )
    tables = AgeTables(discs, ages, years or {})
    listings = defaultdict(list)  # a side is in many trials
    for side, unwanted in itertools.chain.from_iterable(reader(discs) for reader in readers):
        listings[side.corpus, side.stem, side.channel].append((side, unwanted))
    tables.log_mixer_join([own[0][0] for own in listings.values()])
    for own in listings.values():
        side, unwanted = own[0]
        if unwanted:
            yield Dropped(unwanted)
        elif len({other.speaker for other, _ in own}) > 1:
            yield Dropped("the keys give it to several speakers")
        elif isinstance(found := tables.age(side), Dropped):
            yield found
        elif not (path := _audio(discs, side)):
            yield Dropped(f"no audio file under {folder}")
        else:
            slices = {"corpus": side.corpus} | ({"sex": side.sex} if side.sex else {})
            slices |= APPROXIMATE if found[1] else {}
            # Both years draw on one list of people, so the id must not tell the year.
            yield Clip(path, f"sre{side.speaker}", found[0], side.origin, slices, side.channel)


def _audio(discs: Discs, side: Side) -> Path | None:
    """The two years may reuse a name of five letters; only SRE10 has a phonecall/tel folder."""
    for path in discs.audio(side.stem):
        in_sre10 = {"phonecall", "interview"} & {part.lower() for part in path.parts[-3:-1]}
        if bool(in_sre10) == (side.corpus == "sre10"):
            return path
    return None


def _sre08(discs: Discs) -> _Listed:
    models = {}
    for where, fields in read_fields(discs.require(_SRE08_MODELS, "SRE08's speakers"), 6, skip=1):
        model, sex, segment, speaker, speech, device = fields[:6]
        stem, _, side = segment.partition(":")
        models[model] = speaker, parse_sex(sex)
        telephone = speech == "phonecall" and not device.startswith("mic")
        listed = Side("sre08", stem_of(stem), channel_of(side, where), *models[model], where)
        yield listed, None if telephone else _NOT_TELEPHONE
    segments = discs.require("NIST_SRE08_short3.test.segment.key", "the kinds of test segments")
    calls = {
        stem_of(fields[0])
        for _, fields in read_fields(segments, 6, skip=1)
        if fields[3] == "phonecall" and ":mic" not in fields[5]
    }
    trials = discs.require("NIST_SRE08_short2-short3.trial.key", "the test segments' speakers")
    for test in _targets(trials, "sre08", models):
        yield test, None if test.stem in calls else _NOT_TELEPHONE


def _sre10(discs: Discs) -> _Listed:
    keys = read_fields(discs.require(_SRE10_MODELS, "SRE10's speakers"), 2, skip=1)
    speakers = undisputed((fields[0], fields[1]) for _, fields in keys)
    models = {}
    training = discs.require("coreext.trn", "SRE10's training segments")
    for number, line in enumerate(split_lines(read_text(training).lower()), 1):
        where = f"{training}:{number}"
        if not (fields := line.split()):
            continue
        if len(fields) != 3 or fields[0] not in speakers:
            raise InputError(
                f"{where}: expected a model that has one speaker in {_SRE10_MODELS}, "
                "a sex and file:side"
            )
        name, _, side = fields[2].partition(":")
        speaker, sex = speakers[fields[0]], parse_sex(fields[1])
        listed = Side("sre10", stem_of(name), channel_of(side, where), speaker, sex, where)
        if speaker == "not_scored":
            yield listed, "NIST did not score it"
        else:
            models[fields[0]] = speaker, sex
            yield listed, None if "phonecall/tel/" in name else _NOT_TELEPHONE
    trials = discs.require("coreext-coreext.trialkey.csv", "the test segments' speakers")
    for test in _targets(trials, "sre10", models):
        path = _audio(discs, test)
        yield test, _NOT_TELEPHONE if path and path.parent.name.lower() != "tel" else None


def _targets(
    trials: Path, corpus: str, models: Mapping[str, tuple[str, str | None]]
) -> Iterator[Side]:
    """A model is not a speaker, and a test side's speaker shows only in its target trials."""
    for where, fields in read_fields(trials, 4, skip=1):
        if fields[3] == "target" and fields[0] in models:
            channel = channel_of(fields[2], where)
            yield Side(corpus, stem_of(fields[1]), channel, *models[fields[0]], where)
