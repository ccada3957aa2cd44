"""TIMIT as phone recognition uses it: Kaldi's three sets, without the SA sentences."""

from collections.abc import Iterator
from pathlib import Path

from uncertain_age.corpora import timit
from uncertain_age.corpora.clips import Clip
from uncertain_age.corpora.discs import Discs

_CORE_TEST = """mdab0 mwbt0 felc0 mtas1 mwew0 fpas0 mjmp0 mlnt0 fpkt0 mlll0 mtls0 fjlm0 mbpm0 mklt0
fnlp0 mcmj0 mjdh0 fmgd0 mgrt0 mnjm0 fdhc0 mjln0 mpam0 fmld0"""
_DEVELOPMENT = """faks0 fdac1 fjem0 mgwt0 mjar0 mmdb1 mmdm2 mpdf0 fcmh0 fkms0 mbdg0 mbwm0 mcsh0
fadg0 fdms0 fedw0 mgjf0 mglb0 mrtk0 mtaa0 mtdt0 mthc0 mwjg0 fnmr0 frew0 fsem0 mbns0 mmjr0 mdls0
mdlf0 mdvc0 mers0 fmah0 fdrw0 mrcs0 mrjm4 fcal1 mmwh0 fjsj0 majc0 mjsw0 mreb0 fgjd0 fjmg0 mroa0
mteb0 mjfc0 mrjr0 fmml0 mrws1"""
_SPLITS = dict.fromkeys(_CORE_TEST.split(), "test") | dict.fromkeys(_DEVELOPMENT.split(), "dev")

phones = timit.phones


def read(folder: Path) -> Iterator[Clip]:
    discs = Discs(folder)
    discs.require("s[ix]*.phn", "the phone transcriptions")
    for path, speaker, part in timit.sentences(discs):
        split = "train" if part == "train" else _SPLITS.get(speaker)
        if split and not path.stem.lower().startswith("sa"):
            slices = {"corpus": "timit", "sex": speaker[0], "split": split}
            yield Clip(path, f"timit_{speaker}", None, str(path), slices)
