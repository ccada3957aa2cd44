#!/usr/bin/env bash
# Prepare whichever of Switchboard-2 II and III and Cellular 1 and 2 are under CORPUS_DIR.
# Usage: local/prepare_switchboard.sh CORPUS_DIR DATA_DIR
# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/../steps/lib/common.sh"
age_exec prepare switchboard "$@"
