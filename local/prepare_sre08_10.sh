#!/usr/bin/env bash
# Prepare the telephone calls of NIST SRE 2008 and 2010, or of whichever is under CORPUS_DIR.
# Usage: local/prepare_sre08_10.sh [--ages FILE]... [--recording-year YEAR] CORPUS_DIR DATA_DIR
# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/../steps/lib/common.sh"
age_exec prepare sre08_10 "$@"
