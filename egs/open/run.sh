#!/usr/bin/env bash
# Train and score on several open corpora at once. This is how the bundled model is made.
#
# Usage: egs/open/run.sh --corpus-dir DIR [any option of ./run.sh]
#        egs/open/run.sh [--speechocean762 DIR] [--crema-d DIR] [--common-voice DIR] [...]
#   --corpus-dir DIR   holds manifest.tsv: a table with `corpus` and `split` columns too
#   --speechocean762 DIR, --crema-d DIR, --common-voice DIR   the publishers' own downloads
#   --most-clips N     of each speaker in those (default: 40)
#   --system NAME      compact (the default), encoder or paper

# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/../../steps/lib/common.sh"
# shellcheck disable=SC2034  # the corpora are read by name
corpus_dir='' speechocean762='' crema_d='' common_voice='' most_clips=40
work_dir=$age_root/egs/open
options=(corpus_dir speechocean762 crema_d common_voice most_clips work_dir)
age_parse "$@"

downloads=()
for corpus in speechocean762 crema_d common_voice; do
  if [ -n "${!corpus}" ]; then
    [ -z "$corpus_dir" ] || age_usage_error "give --corpus-dir or the downloads, not both"
    downloads+=("$work_dir/data/$corpus")
    age_run "$age_root/local/prepare_$corpus.sh" "${!corpus}" "${downloads[-1]}"
  fi
done
if [ -n "$corpus_dir" ]; then
  data=(--corpus table --corpus-dir "$corpus_dir/manifest.tsv")
elif [ ${#downloads[@]} -gt 0 ]; then
  (age_exec combine --most-clips "$most_clips" "${downloads[@]}" "$work_dir/data/open")
  data=(--corpus kaldi --corpus-dir "$work_dir/data/open")
else
  age_usage_error "give --corpus-dir, or the folder of one corpus or more"
fi
exec "$age_root/run.sh" "${data[@]}" --work-dir "$work_dir" --system compact "${others[@]}"
