import logging
import os

import pytest

from uncertain_age.cli.main import main


@pytest.fixture
def command(capfd, monkeypatch):
    """`uncertain-age monitor` in this process, which is quicker."""
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("os.environ", dict(os.environ))
    monkeypatch.setattr("uncertain_age.cli.monitor.keep_freed_memory", lambda: None)
    for name in ("handlers", "level"):  # so that they are put back
        monkeypatch.setattr(log := logging.getLogger("uncertain_age"), name, getattr(log, name))

    def call(*words, status=0):
        code, said = main(["monitor", *map(str, words)]), capfd.readouterr()
        assert code == status, said.err
        return said

    return call
