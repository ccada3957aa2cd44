#!/usr/bin/env bash
# The paper's experiment: 15 folds on NIST SRE 2008 and 2010, then Switchboard out of domain.
#
# Usage: egs/sre08_10/run.sh --corpus-dir DIR [--swbd-dir DIR] [any option of ./run.sh]
#   --corpus-dir DIR   holds the SRE discs, or links to them; --ages FILE gives their ages
#   --swbd-dir DIR     holds the Switchboard discs; without it, only Table 1 is made
#   --folds N          (default: 15)

# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/../../steps/lib/common.sh"
corpus_dir='' swbd_dir='' folds=15 system=paper name=''
options=(corpus_dir swbd_dir folds system name)
age_parse "$@"
[ -n "$corpus_dir" ] || age_usage_error "--corpus-dir is needed"
: "${name:=$(basename -- "${system%.yaml}")}"

recipe=("$age_root/run.sh" --corpus sre08_10 --corpus-dir "$corpus_dir"
  --system "$system" --work-dir "$age_root/egs/sre08_10" "${others[@]}")
age_run "${recipe[@]}" --folds "$folds" --name "${name}_table1"
[ -z "$swbd_dir" ] ||
  exec "${recipe[@]}" --test-corpus switchboard --test-corpus-dir "$swbd_dir" --name "${name}_table2"
