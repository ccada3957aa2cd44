import pytest

from uncertain_age.kaldi import streams


@pytest.fixture(autouse=True)
def _scratch_folder_and_no_shell(tmp_path, monkeypatch):
    """Random text must not be run, so every command fails instead."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(streams, "_SHELL", ("false",))
