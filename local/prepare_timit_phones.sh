#!/usr/bin/env bash
# Prepare TIMIT for phone recognition, with Kaldi's training, development and core test sets.
# Usage: local/prepare_timit_phones.sh CORPUS_DIR DATA_DIR
# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/../steps/lib/common.sh"
age_exec prepare timit_phones "$@"
