#!/usr/bin/env bash
# The paper's Table 1 on speechocean762: 15 folds, with each speaker's clips joined.
#
# Usage: egs/speechocean762/run.sh [--corpus-dir DIR] [any option of ./run.sh]
# Without --corpus-dir, the corpus is downloaded from OpenSLR.

# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/../../steps/lib/common.sh"
options=()
age_parse "$@"
exec "$age_root/run.sh" --corpus speechocean762 --join-speakers true --folds 15 --epochs 2 \
  --work-dir "$age_root/egs/speechocean762" "${others[@]}"
