#!/usr/bin/env bash
# Make the built-in corpus of simulated voices.
# Usage: local/prepare_simulated.sh [--speakers N] DATA_DIR
# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/../steps/lib/common.sh"
age_exec prepare simulated "$@"
