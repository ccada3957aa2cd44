import os

import pytest

from uncertain_age.kaldi import streams


@pytest.fixture
def confined(tmp_path, monkeypatch):
    """In a scratch folder, with no input. Random text must not be run, so every command fails."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(streams, "_SHELL", ("false",))
    with open(os.devnull) as empty:
        monkeypatch.setattr("sys.stdin", empty)
        yield
