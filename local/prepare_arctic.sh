#!/usr/bin/env bash
# Prepare one CMU ARCTIC speaker, with phone alignments and no ages.
# Usage: local/prepare_arctic.sh CORPUS_DIR DATA_DIR
# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/../steps/lib/common.sh"
age_exec prepare arctic "$@"
