#!/usr/bin/env bash
# Copy the tables of a Kaldi data directory, so that the recipe leaves the original alone.
# Usage: local/prepare_kaldi.sh KALDI_DIR DATA_DIR
# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/../steps/lib/common.sh"
age_exec prepare kaldi "$@"
