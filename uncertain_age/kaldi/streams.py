"""Kaldi's extended file names (a file, `-`, or a pipe) and its specifiers."""

import gzip
import io
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from uncertain_age.errors import InputError, UsageError
from uncertain_age.storage.files import atomic_write

# Without pipefail, a failure early in `a | b` would pass for an empty result.
_SHELL = ("bash", "-o", "pipefail", "-c")
_HINTS = {"b", "t", "f", "nf", "o", "no", "s", "ns", "cs", "ncs", "p", "np", "bg"}
_CHUNK = 2**24  # bytes
_LONGEST_LINE = 2**28  # bytes; an hour of sparse posteriors as text is about a tenth of it


def read_input(name: str) -> bytes:
    """All the bytes of a file, of standard input, or of `command |`."""
    with open_input(name) as stream:
        return stream.read()


def read_exactly(stream: IO[bytes], size: int) -> bytes:
    """Memory grows with the data that arrive, and not with the size that a header claims."""
    data = stream.read(min(size, _CHUNK))
    if len(data) < size:
        with io.BytesIO() as whole:
            while data:
                whole.write(data)
                data = stream.read(min(size - whole.tell(), _CHUNK))
            data = whole.getvalue()
    if len(data) < size:
        raise ValueError("truncated: the archive ends inside this entry")
    return data


def read_line(stream: IO[bytes]) -> bytes:
    if len(line := stream.readline(_LONGEST_LINE + 1)) > _LONGEST_LINE:
        raise ValueError(f"damaged, or a line is over the limit of {_LONGEST_LINE:,} bytes")
    return line


@contextmanager
def blaming(where: str) -> Iterator[None]:
    """Turn what parsing or unzipping raises into one line that begins with `where`."""
    try:
        yield
    except (ValueError, OverflowError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{where}: {' '.join(str(error).splitlines()):.300}") from None


@contextmanager
def open_input(name: str) -> Iterator[IO[bytes]]:
    """The same as a stream. If a command fails, that is the error, whatever it had written."""
    if name == "-":
        yield sys.stdin.buffer
    elif not name.endswith("|"):
        with open(name, "rb") as stream:
            yield stream
    else:
        with tempfile.TemporaryFile() as said:
            process = subprocess.Popen(
                [*_SHELL, name[:-1]], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=said
            )
            assert process.stdout is not None
            try:
                yield process.stdout
            except InputError:
                _check_pipe(name, process, said)
                raise
            else:
                _check_pipe(name, process, said)
            finally:
                process.stdout.close()
                process.terminate()
                process.wait()


def _check_pipe(name: str, process: subprocess.Popen[bytes], said: IO[bytes]) -> None:
    """A command that was not read to its end cannot be blamed."""
    assert process.stdout is not None
    if not process.stdout.read(1) and process.wait():
        said.seek(0)
        lines = said.read().decode(errors="replace").strip().splitlines()
        # Kaldi's programs end with a stack trace, and give the cause above it.
        cause = [line for line in lines if line.startswith("ERROR")][:1] or lines[-1:]
        failed = f"`{name}` failed with status {process.returncode}"
        raise InputError(": ".join([failed, *cause])) from None


@contextmanager
def open_output(name: str) -> Iterator[IO[bytes]]:
    """A file (written atomically), standard output, or `| command`."""
    if name == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif name.startswith("|"):
        process = subprocess.Popen([*_SHELL, name[1:]], stdin=subprocess.PIPE)
        assert process.stdin is not None
        delivered = False
        try:
            with suppress(BrokenPipeError), process.stdin:
                yield process.stdin
                process.stdin.flush()
                delivered = True
        finally:
            status = process.wait()
        if status or not delivered:
            raise InputError(f"`{name}` failed or stopped reading (status {status})")
    else:
        with atomic_write(Path(name)) as stream:
            yield stream


def parse_specifier(specifier: str) -> tuple[list[str], set[str], str]:
    """Split `ark,scp,t:a,b` into its kinds in order, its other flags, and the rest."""
    head, colon, rest = specifier.partition(":")
    flags = [flag.strip() for flag in head.split(",")]
    kinds = [flag for flag in flags if flag in ("ark", "scp")]
    others = set(flags) - set(kinds)
    if not (colon and kinds and rest.strip()) or others - _HINTS:
        raise UsageError(f"{specifier!r} is not a Kaldi specifier, such as scp:wav.scp or ark:-")
    return kinds, others, rest.strip()
