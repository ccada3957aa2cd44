#!/usr/bin/env bash
# Write report.html from the metrics.json in OUT_DIR.
# Usage: steps/make_report.sh OUT_DIR
# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/lib/common.sh"
age_exec report "$@"
