#!/usr/bin/env bash
# Train band streams on phone alignments, select among them in noise, and write results.tsv.
# Usage: steps/run_multistream.sh [--noise-dir DIR] [--nj N] [--cmd CMD] DATA_DIR OUT_DIR
# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/lib/common.sh"
age_exec multistream --cmd "$train_cmd" "$@"
