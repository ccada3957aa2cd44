#!/usr/bin/env bash
# Write a data directory with clean and noisy copies of each utterance, to fit a monitor on.
# Usage: steps/degrade_data.sh [--noise-dir DIR] [--copies 3] DATA_DIR OUT_DIR
# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/lib/common.sh"
age_exec monitor degrade "$@"
