#!/usr/bin/env bash
# Write predictions.jsonl and, given labels, metrics.json and report.html.
# Usage: steps/score_age.sh [--level 0.9] [--nj N] [--cmd CMD] MODEL_DIR DATA_DIR OUT_DIR
# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/lib/common.sh"
age_exec score --cmd "$train_cmd" "$@"
