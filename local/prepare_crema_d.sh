#!/usr/bin/env bash
# Prepare CREMA-D, from the folder that holds AudioWAV and VideoDemographics.csv.
# Usage: local/prepare_crema_d.sh CORPUS_DIR DATA_DIR
# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/../steps/lib/common.sh"
age_exec prepare crema_d "$@"
