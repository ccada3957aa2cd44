#!/usr/bin/env bash
# Multi-stream phone recognition on one CMU ARCTIC speaker, into exp/multistream/results.tsv.
#
# Usage: egs/arctic/run.sh --corpus-dir DIR [options of steps/run_multistream.sh]
#   --corpus-dir DIR   holds wav/, and phones.ctm or lab/
#   --noise-dir DIR    one recording for each noise; without it, only synthesised ones are used
#   --work-dir DIR     where data/ and exp/ go (default: beside this script)

# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/../../steps/lib/common.sh"
# shellcheck source=steps/lib/phones.sh
. "$age_lib/phones.sh"
age_phone_recipe arctic "$age_root/egs/arctic" "$@"
