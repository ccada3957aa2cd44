"""Commands that make and convert data directories."""

import argparse
import importlib
import logging
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from uncertain_age.audio.decode import encode_wav
from uncertain_age.audio.signal import one_channel
from uncertain_age.corpora import combining
from uncertain_age.corpora import folds as folding
from uncertain_age.corpora.clips import to_utterances
from uncertain_age.errors import InputError, UsageError
from uncertain_age.kaldi import ctm
from uncertain_age.kaldi.datadir import Utterance, read_data_dir, write_data_dir
from uncertain_age.kaldi.ids import sort_alike
from uncertain_age.kaldi.sources import Source

log = logging.getLogger(__name__)

_DEFAULT_FOLDS = 15
_SIMULATION = "simulation"  # the simulated corpus's folder, in its data directory


def prepare(args: argparse.Namespace) -> None:
    *sources, data_dir = args.paths
    if (args.ages or args.recording_year) and args.corpus != "sre08_10":
        raise UsageError("--ages and --recording-year are only for sre08_10")
    utterances = _read_corpus(args, sources, data_dir)
    if not utterances:
        raise InputError(f"{sources[0] if sources else args.corpus}: found no usable recording")
    if args.split:
        utterances = folding.select(utterances, "split", args.split)
    if args.join_speakers:
        from uncertain_age.corpora.joining import join_speakers

        utterances = join_speakers(utterances, data_dir / "audio")
    source = sources[0] if sources else data_dir / _SIMULATION
    phones = {} if args.join_speakers else _read_phones(args.corpus, source, utterances)
    _write(data_dir, utterances, {ctm.FILE: ctm.encode_ctm(phones)} if phones else {})


def _read_phones(corpus: str, source: Path, own: Sequence[Utterance]) -> dict[str, list[ctm.Phone]]:
    """Where the corpus has phone alignments."""
    if corpus in ("simulated", "kaldi"):
        path = source / ctm.FILE
        return ctm.for_utterances(ctm.read_ctm(path), own) if path.is_file() else {}
    read = getattr(importlib.import_module(f"uncertain_age.corpora.{corpus}"), "phones", None)
    return read(source, own) if read else {}


def _require_apart(sources: Sequence[Path], result: Path) -> None:
    if result.resolve() in [source.resolve() for source in sources]:
        raise UsageError(f"{result} is both a source and the result; use another folder")


def degrade(args: argparse.Namespace) -> None:
    from uncertain_age.corpora.degraded import write_degraded

    _require_apart([args.data_dir], args.out_dir)
    copies = write_degraded(
        *(read_data_dir(args.data_dir), args.out_dir, args.noise_dir, args.noises),
        *(args.snrs, args.copies, args.alignments),
    )
    _write(args.out_dir, copies)


def _read_corpus(args: argparse.Namespace, sources: list[Path], data_dir: Path) -> list[Utterance]:
    if args.corpus == "simulated" and not sources:
        from uncertain_age.corpora.simulated import simulate

        return to_utterances(simulate(data_dir / _SIMULATION, args.speakers))
    if args.corpus == "speechocean762" and not sources:
        from uncertain_age.corpora.speechocean762 import download

        sources = [download(args.download_dir)]
    if len(sources) != 1 or args.corpus == "simulated":
        wanted = "only" if args.corpus == "simulated" else "the table or corpus folder, then"
        raise UsageError(f"for {args.corpus}, give {wanted} DATA_DIR")
    if args.corpus == "kaldi":
        _require_apart(sources, data_dir)
        return read_data_dir(sources[0])
    reader = importlib.import_module(f"uncertain_age.corpora.{args.corpus}")
    extras = (args.ages, args.recording_year) if args.corpus == "sre08_10" else ()
    utterances = to_utterances(reader.read(sources[0], *extras))
    if counts := getattr(reader, "PAPER_COUNTS", None):
        kept = len({u.speaker for u in utterances}), len(utterances)
        log.info("kept %d speakers and %d utterances; the paper has %d and %d", *kept, *counts)
    return utterances


def _write(
    data_dir: Path, utterances: Sequence[Utterance], beside: Mapping[str, bytes] | None = None
) -> None:
    changed = write_data_dir(data_dir, utterances, beside=beside)
    if not sort_alike({u.id: u.speaker for u in utterances}):
        log.warning(
            "%s: its ids do not sort as their speakers do. That is no harm here, but Kaldi's own "
            "scripts need each id to begin with its speaker and a hyphen",
            data_dir,
        )
    ages = [u.age for u in utterances if u.age]
    span = f"aged {min(a.low for a in ages):g} to {max(a.high for a in ages):g}" if ages else ""
    log.info(
        "%s: %d utterances of %d speakers, %s%s",
        *(data_dir, len(utterances), len({u.speaker for u in utterances})),
        *(span or "without ages", "" if changed else "; up to date"),
    )


def combine(args: argparse.Namespace) -> None:
    _require_apart(args.sources, args.data_dir)
    corpora = {source: read_data_dir(source) for source in args.sources}
    _write(args.data_dir, combining.combine(corpora, args.most_clips))


def folds(args: argparse.Namespace) -> None:
    for source in filter(None, (args.data_dir, args.test_data)):
        fold = source.resolve().parent
        if fold.name.isdecimal() and fold.parent == args.folds_dir.resolve():
            raise UsageError(f"{source} would be replaced by the new folds; use another FOLDS_DIR")
    utterances = read_data_dir(args.data_dir)
    if args.test_data and args.folds:
        raise UsageError("give --folds or --test-data, not both")
    if args.test_data:
        made = [(utterances, read_data_dir(args.test_data))]
    elif not args.folds and folding.has_own_split(utterances):
        train, test = (folding.select(utterances, "split", name) for name in ("train", "test"))
        if unused := len(utterances) - len(train) - len(test):
            log.warning("%d utterances are in neither the train nor the test split", unused)
        made = [(train, test)]
    else:
        made = folding.deal_folds(utterances, args.folds or _DEFAULT_FOLDS, args.seed)
    if args.train_on:
        name, equals, value = args.train_on.partition("=")
        if not equals:
            raise UsageError("--train-on takes SLICE=VALUE, such as corpus=common_voice")
        made = [(folding.select(train, name, value), test) for train, test in made]
    changed = folding.write_folds(args.folds_dir, made)
    log.info("%s: %d fold(s)%s", args.folds_dir, len(made), "" if changed else "; up to date")


def to_lhotse(args: argparse.Namespace) -> None:
    from uncertain_age.kaldi.manifests import write_manifests

    write_manifests(read_data_dir(args.data_dir), args.manifest_dir)


def from_lhotse(args: argparse.Namespace) -> None:
    from uncertain_age.kaldi.manifests import read_manifests

    _write(args.data_dir, read_manifests(args.manifests, commands=True))


def wav(args: argparse.Namespace) -> None:
    source = Source.literal(args.file, args.channel and args.channel - 1)
    audio = source.load()
    channel = source.channel(None)
    samples = audio.samples if args.all_channels else one_channel(audio, channel, str(args.file))
    sys.stdout.buffer.write(encode_wav(samples, audio.rate))
