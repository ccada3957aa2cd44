#!/usr/bin/env bash
# Prepare the validated clips of Common Voice: one language, or a folder of them.
# Usage: local/prepare_common_voice.sh CORPUS_DIR DATA_DIR
# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/../steps/lib/common.sh"
age_exec prepare common_voice "$@"
