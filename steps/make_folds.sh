#!/usr/bin/env bash
# Split a data directory into speaker-disjoint FOLDS_DIR/<k>/{train,test}.
# Usage: steps/make_folds.sh [--folds N | --test-data DIR] DATA_DIR FOLDS_DIR
# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/lib/common.sh"
age_exec folds "$@"
