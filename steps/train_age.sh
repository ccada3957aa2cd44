#!/usr/bin/env bash
# Train an age model; given a folder of folds, train one for each.
# Usage: steps/train_age.sh [--system NAME] [--epochs N] [--cmd CMD] DATA_DIR MODEL_DIR
# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/lib/common.sh"
age_exec train "${age_conf[@]}" --cmd "$train_cmd" "$@"
