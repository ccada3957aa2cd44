#!/usr/bin/env bash
# Estimate age with its uncertainty, from a corpus to a report. Finished work is skipped.
#
# Usage: ./run.sh [options]         With none, it runs on simulated voices.
#   --stage N, --stop-stage N   1 prepare, 2 features, 3 folds, 4 train, 5 score, 6 report,
#                               7 monitor (where there are phone alignments)
#   --corpus NAME               simulated, speechocean762, crema_d, common_voice, table, kaldi,
#                               sre08_10, switchboard, timit or agevoxceleb
#   --corpus-dir DIR            its folder, or the table's file; speechocean762 can download itself
#   --ages FILE, --recording-year YEAR   for sre08_10; see docs/ldc.md
#   --join-speakers true        make one long recording of each speaker's clips
#   --folds N                   cross-validate (default: the corpus's own split if any, else 15)
#   --test-corpus NAME          train on all of --corpus, and test on this one,
#   --test-corpus-dir DIR         which is here
#   --train-on SLICE=VALUE      train on part of the data, such as corpus=crema_d or corpus!=crema_d
#   --system NAME               paper (the default), compact or encoder; or a YAML file
#   --encoder NAME|DIR          instead of the encoder system's own
#   --noise-dir DIR             recordings of noise, to train the compact system on
#   --epochs N, --seed N        instead of the system's
#   --ctm FILE, --ali-dir DIR   phone alignments for stage 7, if the corpus has none
#   --skip-bad true             go on without audio that cannot be read
#   --nj N, --cmd CMD           jobs, and their launcher (default: one per core; see cmd.sh)
#   --device auto|cpu|cuda      cuda also asks the launcher for a GPU
#   --num-threads N             for each training or scoring job (default: 1)
#   --work-dir DIR              where data/ and exp/ go (default: beside this script)
#   --name NAME                 the folder in exp/ (default: made from the options)

# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/steps/lib/common.sh"

stage=1 stop_stage=7 corpus=simulated corpus_dir='' join_speakers=false folds='' test_corpus=''
test_corpus_dir='' train_on='' system=paper epochs='' seed='' skip_bad='' nj='' cmd='' device=''
num_threads='' work_dir=$age_root name='' ages='' recording_year='' noise_dir='' ctm='' ali_dir=''
encoder=''
options=(stage stop_stage corpus corpus_dir join_speakers folds test_corpus test_corpus_dir
  train_on system epochs seed skip_bad nj cmd device num_threads work_dir name ages recording_year
  noise_dir ctm ali_dir encoder)
age_parse "$@"
[ ${#others[@]} -eq 0 ] || age_usage_error "unknown option ${others[0]}"
age_expect '[0-7]' "a stage from 1 to 7" stage
age_expect '[1-9][0-9]{0,8}' "a whole number above 0" stop_stage folds epochs nj num_threads
age_expect '[0-9]{1,9}' "a whole number" seed
age_expect 'true|false' "true or false" join_speakers skip_bad
age_expect 'auto|cpu|cuda' "auto, cpu or cuda" device
age_expect '[^=]+=.*' SLICE=VALUE train_on
[ "$stage" -le "$stop_stage" ] || age_usage_error "--stop-stage cannot be below --stage"
[ -z "$folds" ] || [ -z "$test_corpus" ] || age_usage_error "give --folds or --test-corpus, not both"
[[ -z $ages$recording_year || $corpus == sre08_10 || $test_corpus == sre08_10 ]] ||
  age_usage_error "--ages and --recording-year are only for sre08_10"
[ "$corpus" != simulated ] || [ -z "$corpus_dir" ] || age_usage_error "--corpus-dir needs --corpus"
[ -n "$test_corpus" ] || [ -z "$test_corpus_dir" ] ||
  age_usage_error "--test-corpus-dir needs --test-corpus"
for given in "$corpus" ${test_corpus:+"$test_corpus"}; do
  [ -x "$age_root/local/prepare_$given.sh" ] || age_usage_error "unknown corpus '$given'"
done

# A user's table or directory gives its own name, so that several can share a work directory.
data_name() {
  local base=$1
  if [[ $1 =~ ^(table|kaldi)$ && -n $2 ]]; then base=$1_$(basename -- "${2%.[ctCT][sS][vV]}"); fi
  if $join_speakers; then base+=_joined; fi
  echo "$base"
}
data=$work_dir/data/$(data_name "$corpus" "$corpus_dir")
test_data=${test_corpus:+$work_dir/data/$(data_name "$test_corpus" "$test_corpus_dir")}
[ "$test_data" != "$data" ] || test_data+=_test
relation=on
[[ $train_on != *!=* ]] || relation=without
: "${name:=${data##*/}_$(basename -- "${system%.yaml}")${folds:+_${folds}fold}${train_on:+_${relation}_${train_on#*=}}${test_data:+_to_${test_data##*/}}}"
exp=$work_dir/exp/$name
[ "$corpus" != simulated ] || [ "$system" != paper ] || : "${epochs:=3}"

wanted() {
  [ "$stage" -le "$1" ] && [ "$1" -le "$stop_stage" ] && echo "== Stage $1: $2" >&2
}
prepare() {
  local labels=()
  if [ "$1" = sre08_10 ]; then
    labels=(${ages:+--ages "$ages"} ${recording_year:+--recording-year "$recording_year"})
  fi
  age_run "$age_root/local/prepare_$1.sh" --join-speakers "$join_speakers" "${labels[@]}" \
    --download-dir "$work_dir/downloads" ${2:+"$2"} "$3"
}
jobs=(${nj:+--nj "$nj"} ${cmd:+--cmd "$cmd"})
hardware=(${device:+--device "$device"} ${num_threads:+--num-threads "$num_threads"})

# The steps lock what they write. These locks also cover the gaps between steps, in which another
# run could put its own features in the data directory, or its own model in the experiment.
age_claim 7 "$exp"
if [ "$stage" -le 3 ]; then
  claimed=("$data" ${test_data:+"$test_data"})  # in one order for all, so that none waits forever
  [[ ${claimed[-1]} > $data ]] || claimed=(${test_data:+"$test_data"} "$data")
  age_claim 8 "${claimed[0]}"
  [ -z "$test_data" ] || age_claim 9 "${claimed[1]}"
fi

if wanted 1 prepare; then
  prepare "$corpus" "$corpus_dir" "$data"
  [ -z "$test_corpus" ] || prepare "$test_corpus" "$test_corpus_dir" "$test_data"
fi
if wanted 2 features; then
  for dir in "$data" ${test_data:+"$test_data"}; do
    age_run "$age_root/steps/make_features.sh" --system "$system" "${jobs[@]}" \
      ${encoder:+--encoder "$encoder"} "${hardware[@]}" \
      ${skip_bad:+--skip-bad "$skip_bad"} "$dir"
  done
fi
if wanted 3 folds; then
  age_run "$age_root/steps/make_folds.sh" ${folds:+--folds "$folds"} ${train_on:+--train-on "$train_on"} \
    ${test_data:+--test-data "$test_data"} "$data" "$exp/folds"
fi
exec 8>&- 9>&-
if wanted 4 train; then
  age_run "$age_root/steps/train_age.sh" --system "$system" "${jobs[@]}" "${hardware[@]}" \
    ${epochs:+--epochs "$epochs"} ${seed:+--seed "$seed"} \
    ${noise_dir:+--noise-dir "$noise_dir"} "$exp/folds" "$exp/model"
fi
if wanted 5 score; then
  age_run "$age_root/steps/score_age.sh" --report false "${jobs[@]}" "${hardware[@]}" \
    "$exp/model" "$exp/folds" "$exp/score"
fi
if wanted 6 report; then
  age_run "$age_root/steps/make_report.sh" "$exp/score"
fi
if wanted 7 monitor; then
  phones=(${ctm:+--ctm "$ctm"} ${ali_dir:+--ali-dir "$ali_dir"} ${seed:+--seed "$seed"})
  case $corpus in
    simulated) phones+=(--config "$age_root/conf/multistream_quick.conf" --only snr_db=35) ;;
    timit) phones+=(--fold true) ;;
  esac
  if [ -n "$ctm$ali_dir" ] || [ -f "$data/phones.ctm" ]; then
    age_run "$age_root/steps/run_multistream.sh" "${phones[@]}" "${jobs[@]}" "${hardware[@]}" \
      "$data" "$exp/multistream"
  else
    echo "Skipped: this corpus has no phone alignments; see --ctm and --ali-dir" >&2
  fi
fi
if [ "$corpus" = simulated ]; then
  echo "This corpus is simulated. For real speech, run: $0 --corpus speechocean762" >&2
fi
