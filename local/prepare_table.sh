#!/usr/bin/env bash
# Prepare a CSV or TSV with the columns path, speaker, and age or age_min and age_max.
# Usage: local/prepare_table.sh [--split NAME] TABLE DATA_DIR
# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/../steps/lib/common.sh"
age_exec prepare table "$@"
