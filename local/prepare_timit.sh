#!/usr/bin/env bash
# Prepare TIMIT, with ages from SPKRINFO.TXT.
# Usage: local/prepare_timit.sh [--split NAME] CORPUS_DIR DATA_DIR
# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/../steps/lib/common.sh"
age_exec prepare timit "$@"
