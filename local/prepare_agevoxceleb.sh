#!/usr/bin/env bash
# Prepare VoxCeleb2, from a folder that also holds AgeVoxCeleb's utt2age.train and utt2age.test.
# Usage: local/prepare_agevoxceleb.sh [--split NAME] CORPUS_DIR DATA_DIR
# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/../steps/lib/common.sh"
age_exec prepare agevoxceleb "$@"
