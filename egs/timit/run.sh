#!/usr/bin/env bash
# Multi-stream phone recognition on TIMIT (LDC93S1), into exp/multistream/results.tsv.
#
# Usage: egs/timit/run.sh --corpus-dir DIR [options of steps/run_multistream.sh]
#   --corpus-dir DIR   the disc, with TRAIN/ and TEST/ in either case
#   --noise-dir DIR    one recording for each noise; without it, only synthesised ones are used
#   --work-dir DIR     where data/ and exp/ go (default: beside this script)

# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/../../steps/lib/common.sh"
# shellcheck source=steps/lib/phones.sh
. "$age_lib/phones.sh"
age_phone_recipe timit_phones "$age_root/egs/timit" "$@"
