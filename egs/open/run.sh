#!/usr/bin/env bash
# The paper's system on several open corpora at once, and then out of domain.
#
# Usage: egs/open/run.sh --corpus-dir DIR [--source CORPUS] [any option of ./run.sh]
#   --corpus-dir DIR   holds manifest.tsv: a table with `corpus` and `split` columns too
#   --source CORPUS    the only one that the out-of-domain model trains on (default: common_voice)

# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/../../steps/lib/common.sh"
corpus_dir='' source=common_voice name=''
options=(corpus_dir source name)
age_parse "$@"
[ -n "$corpus_dir" ] || age_usage_error "--corpus-dir is needed"

recipe=("$age_root/run.sh" --corpus table --corpus-dir "$corpus_dir/manifest.tsv"
  --work-dir "$age_root/egs/open")
"${recipe[@]}" ${name:+--name "$name"} "${others[@]}"
"${recipe[@]}" --train-on "corpus=$source" ${name:+--name "${name}_on_$source"} "${others[@]}"
