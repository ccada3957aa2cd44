#!/usr/bin/env bash
# Predict a recogniser's accuracy from its posteriors, into scores.jsonl and worst.tsv.
# Usage: steps/monitor_posteriors.sh [--nj N] [--cmd CMD] MONITOR_DIR RSPECIFIER OUT_DIR
# JOB in RSPECIFIER stands for the job's number, as in 'ark:gunzip -c post.JOB.gz |'.
# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/lib/common.sh"
age_exec monitor jobs --cmd "$train_cmd" "$@"
