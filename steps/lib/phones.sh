# shellcheck shell=bash
# shellcheck disable=SC2154  # common.sh comes first
# For corpora that are used for their phones alone: stages 1 and 7 of run.sh.
# Usage: age_phone_recipe CORPUS DEFAULT_WORK_DIR [--name value]...
age_phone_recipe() {
  local corpus=$1 work_dir=$2 corpus_dir=''
  shift 2
  # shellcheck disable=SC2034  # for age_parse
  options=(corpus_dir work_dir)
  age_parse "$@"
  [ -n "$corpus_dir" ] || age_usage_error "--corpus-dir is needed"
  age_run "$age_root/local/prepare_$corpus.sh" "$corpus_dir" "$work_dir/data/$corpus"
  exec "$age_root/steps/run_multistream.sh" --fold true "${others[@]}" \
    "$work_dir/data/$corpus" "$work_dir/exp/multistream"
}
