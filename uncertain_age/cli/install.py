"""Adding the recipe to a user's Kaldi recipe, as the one folder `age/`."""

import argparse
import logging
import shlex
import sys
from pathlib import Path

from uncertain_age.errors import InputError
from uncertain_age.storage.files import locked, read_json, write_bytes, write_json
from uncertain_age.storage.stamps import bytes_digest, content_digest

log = logging.getLogger(__name__)

_PACKAGE = Path(__file__).resolve().parent.parent
_SHIPPED = ("run.sh", "cmd.sh", "conf/*", "local/*.sh", "steps/**/*.sh", "egs/*/run.sh")
_RECORD = ".installed.json"  # each file that we wrote, with the checksums that it may have
_PATH_SH = """\
# shellcheck shell=bash
# Written by `uncertain-age install-recipe`: the Python that installed this folder, whatever the
# surrounding recipe's path.sh puts on the PATH.
age_root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")" && pwd)
age_python=PYTHON
age_outer=$(dirname "$age_root")
export UNCERTAIN_AGE_PYTHON=$age_python UNCERTAIN_AGE_LAUNCH_DIR=$age_outer
export PATH=$PATH:${age_python%/*} LC_ALL=C PYTHONUTF8=1
"""


def install(args: argparse.Namespace) -> None:
    """Only files that are still as we wrote them are replaced or removed."""
    if not args.egs_dir.is_dir():
        raise InputError(f"{args.egs_dir}: no such folder")
    folder = args.egs_dir.resolve() / "age"
    record = folder / _RECORD
    if folder.is_symlink() or (
        folder.exists() and not record.exists() and any(folder.glob("[!.]*"))
    ):
        raise InputError(f"{folder}: exists, and is not a folder that install-recipe made")
    with locked(folder):
        ours = read_json(record) if record.exists() else {}
        if not (isinstance(ours, dict) and all(isinstance(own, list) for own in ours.values())):
            raise InputError(f"{record}: damaged; move {folder} away, and install again")
        _replace(folder, ours)
    log.info("installed; start with %s --help", folder / "run.sh")


def _replace(folder: Path, ours: dict[str, list[str]]) -> None:
    shipped = _shipped_files()
    for name in shipped.keys() | ours.keys():
        if (path := folder / name).resolve() != path or not path.is_relative_to(folder):
            raise InputError(f"{path}: is behind a link, and nothing is written through links")
    new = {name: [bytes_digest(data)] for name, data in shipped.items()}
    # Both versions are on record until the end, so an interrupted upgrade can be run again.
    write_json(
        folder / _RECORD, {name: ours.get(name, []) + new.get(name, []) for name in ours | new}
    )
    for name in sorted(shipped.keys() | ours.keys()):
        path = folder / name
        if path.exists() and content_digest(path) not in ours.get(name, []) + new.get(name, []):
            log.warning("kept your %s; delete it and install again to get ours", path)
        elif name in shipped:
            write_bytes(path, shipped[name])
            if shipped[name].startswith(b"#!"):
                path.chmod(path.stat().st_mode | 0o111)
        else:
            path.unlink(missing_ok=True)
    write_json(folder / _RECORD, new)


def _shipped_files() -> dict[str, bytes]:
    # A wheel carries a copy of the recipe; a checkout is the recipe.
    root = _PACKAGE / "recipe" if (_PACKAGE / "recipe").is_dir() else _PACKAGE.parent
    paths = [path for pattern in _SHIPPED for path in root.glob(pattern) if path.is_file()]
    files = {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}
    del files["steps/lib/install.sh"]
    python = f"age_python={shlex.quote(sys.executable)}"
    return files | {"path.sh": _PATH_SH.replace("age_python=PYTHON", python).encode()}
