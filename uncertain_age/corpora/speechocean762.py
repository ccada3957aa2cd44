"""speechocean762: English read by Mandarin speakers (OpenSLR 101, CC BY 4.0)."""

import logging
import shutil
import tarfile
import tempfile
import urllib.request
from collections.abc import Iterator
from http.client import HTTPException
from pathlib import Path

from tqdm import tqdm

from uncertain_age.corpora.clips import Clip, Dropped, find_audio
from uncertain_age.errors import InputError
from uncertain_age.kaldi.datadir import read_data_dir
from uncertain_age.storage.files import locked

log = logging.getLogger(__name__)

NAME = "speechocean762"
URL = "https://www.openslr.org/resources/101/speechocean762.tar.gz"


def read(folder: Path) -> Iterator[Clip | Dropped]:
    root = folder / NAME if (folder / NAME).is_dir() else folder
    for split in ("train", "test"):
        for u in read_data_dir(root / split):
            if u.age is None or u.source is None:
                raise InputError(f"{root / split}: spk2age or wav.scp lacks {u.id}")
            if path := find_audio(root / u.source.entry):
                slices = {**u.slices, "corpus": NAME, "split": split}
                origin = str(root / split / "wav.scp")
                yield Clip(path, f"ocean{u.speaker}", u.age, origin, slices, text=u.text)
            else:
                yield Dropped(f"no audio file under {root}")


def download(folder: Path, url: str = URL) -> Path:
    """Unpack the corpus in `folder`, unless it is there. A broken download leaves nothing."""
    with locked(folder):
        if not (folder / NAME).is_dir():
            log.info("downloading %s", url)
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                try:
                    _fetch(url, Path(scratch))
                    Path(scratch, NAME).rename(folder / NAME)
                except (OSError, EOFError, HTTPException, tarfile.TarError) as error:
                    raise InputError(
                        f"{url}: {error}; unpack a copy yourself, and name its folder"
                    ) from None
    return folder / NAME


def _fetch(url: str, scratch: Path) -> None:
    archive = scratch / "corpus.tar.gz"
    with urllib.request.urlopen(url, timeout=60) as response, archive.open("wb") as stream:
        size = int(response.headers.get("Content-Length", 0))
        with tqdm.wrapattr(response, "read", total=size or None, disable=None) as watched:
            shutil.copyfileobj(watched, stream)
    with tarfile.open(archive) as tar:
        tar.extractall(scratch, filter="data")
