"""Whether a model may be applied to a data directory's features."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from uncertain_age.errors import InputError
from uncertain_age.features.options import FeatureOptions
from uncertain_age.features.store import recorded_options
from uncertain_age.kaldi.archives import read_array
from uncertain_age.kaldi.datadir import Utterance

log = logging.getLogger(__name__)

_RECOMPUTED = 5  # utterances
_TOLERANCE = 0.1  # mean difference in any column; compression gives a tenth of this
_WAY_OUT = "Remake them with steps/make_features.sh, or give --trust-features true"


def check_features(
    description: Mapping[str, Any], utterances: Sequence[Utterance], data_dir: Path, trust: bool
) -> None:
    """Raise InputError unless the features were made as the model's were."""
    having = [u for u in utterances if u.feats]
    if not having:
        raise InputError(f"{data_dir}: has no feats.scp; run steps/make_features.sh first")
    if description["uses_vad"] and (lacking := [u.id for u in having if not u.vad]):
        raise InputError(
            f"{data_dir / 'vad.scp'}: lacks {lacking[0]}, and the model takes voiced frames only"
        )
    found = recorded_options(having)
    if description["features"] is None:
        if found and not trust:
            raise InputError(
                f"{data_dir}: the model was trained on another program's features, and these are "
                "ours. If their options are the same, give --trust-features true"
            )
        log.warning("the model's features were made by another program; only their size is checked")
        return
    wanted = FeatureOptions.from_dict(description["features"])
    if found and (differences := found.differences(wanted)):
        raise InputError(
            f"{data_dir}: the features were made with options other than the model's: "
            f"{'; '.join(differences)}. Remake them with the model's system"
        )
    if not found and not trust:
        _compare_with_recomputed(having, wanted, data_dir)


def _compare_with_recomputed(
    utterances: Sequence[Utterance], options: FeatureOptions, data_dir: Path
) -> None:
    """Features with no record of their options must equal what those options give."""
    from uncertain_age.features.extractor import Extractor

    sample = utterances[:: -(-len(utterances) // _RECOMPUTED)]
    for u, (_, fresh) in zip(sample, Extractor(options).each(sample), strict=True):
        if isinstance(fresh, InputError):
            raise InputError(
                f"{data_dir}: the features have no record of their options, and {u.id} cannot be "
                f"recomputed to check them ({fresh}). {_WAY_OUT}"
            )
        assert u.feats is not None
        stored = read_array(u.feats)
        if (
            stored.shape != fresh.matrix.shape
            or np.abs(stored - fresh.matrix).mean(axis=0).max() > _TOLERANCE
        ):
            raise InputError(
                f"{data_dir}: the features of {u.id} are not what the model's options give. "
                f"{_WAY_OUT}"
            )
