#!/usr/bin/env bash
# Prepare speechocean762. Without CORPUS_DIR, it is downloaded from OpenSLR.
# Usage: local/prepare_speechocean762.sh [--split NAME] [CORPUS_DIR] DATA_DIR
# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/../steps/lib/common.sh"
age_exec prepare speechocean762 "$@"
