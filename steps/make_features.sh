#!/usr/bin/env bash
# Add feats.scp and vad.scp to a data directory.
# Usage: steps/make_features.sh [--system NAME] [--nj N] [--cmd CMD] DATA_DIR
# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/lib/common.sh"
age_exec make-features "${age_conf[@]}" --cmd "$train_cmd" "$@"
