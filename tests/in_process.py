"""A step and its jobs in the test's own process, which saves each of them the loading of torch."""

import codecs
import contextlib
import gc
import io
import logging
import os
import signal
from unittest import mock

import torch

from uncertain_age.cli import jobs
from uncertain_age.cli.arrays import SELF, JobArray
from uncertain_age.cli.main import main
from uncertain_age.storage import files


def step(*words, status=0):
    """What `uncertain-age` says on standard error."""
    threads, thresholds = torch.get_num_threads(), gc.get_threshold()
    torch.set_num_threads(1)
    try:
        found, said = _as_a_process(words)
    finally:  # undo what jobs do to their process
        torch.set_num_threads(threads)
        torch.set_flush_denormal(False)
        gc.set_threshold(*thresholds)
    assert found == status, said
    return said


def _as_a_process(words):
    files._partial_files.cache_clear()
    with (
        contextlib.redirect_stderr(io.StringIO()) as said,
        mock.patch.object(logging.getLogger("uncertain_age"), "handlers", []),
        mock.patch.object(jobs, "_follow", _run_jobs),
        mock.patch.object(signal, "signal"),
        mock.patch.dict(os.environ),
    ):
        return main([str(word) for word in words]), said.getvalue()


def _run_jobs(words, _folder, _logs):
    array, failed = JobArray.parse(words[len(SELF) + 1 :]), False
    for n in array.numbers:
        status, said = _as_a_process(_unquoted(array.fill(w, n)) for w in array.words[len(SELF) :])
        array.log_of(n).write_text(f"{said}# Ended (code {status})\n")
        failed |= status != 0
    return int(failed), ""


def _unquoted(word):
    return os.fsdecode(codecs.escape_decode(word[2:-1])[0]) if word.startswith("$'") else word
