"""Timing a whole command."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# A child's peak memory starts from its parent's, so a small process stands between.
_WATCH = """
import os, subprocess, sys, time
process, stop_at = subprocess.Popen(sys.argv[3:], stdout=subprocess.DEVNULL), sys.argv[2]
while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
    time.sleep(0.005)
    if stop_at and os.path.exists(stop_at):
        os.kill(process.pid, 9)
open(sys.argv[1], "w").write(str(ended[2].ru_maxrss))
sys.exit(bool(ended[1] and not stop_at))
"""
COMMAND = sys.executable, "-m", "uncertain_age"


def measure(*words: object, stop_at: Path | None = None) -> tuple[float, float]:
    """Seconds, and the peak GiB of its largest process. It is killed once `stop_at` exists."""
    with tempfile.NamedTemporaryFile() as peak:
        watch = [sys.executable, "-S", "-c", _WATCH, peak.name, os.fspath(stop_at or "")]
        environment = os.environ | {"UNCERTAIN_AGE_PYTHON": sys.executable}
        start = time.perf_counter()
        subprocess.run([*watch, *map(str, words)], check=True, env=environment)
        return time.perf_counter() - start, int(peak.read()) / 2**20
