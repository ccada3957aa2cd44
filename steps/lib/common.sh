# shellcheck shell=bash
# Sourced first by every script: strict mode, paths, the launcher, and option parsing.
set -euo pipefail
age_lib=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
# shellcheck source=path.sh
. "$age_lib/../../path.sh"
# shellcheck source=cmd.sh
. "$age_root/cmd.sh"
# shellcheck disable=SC2034  # for the scripts
age_conf=(--conf-dir "$age_root/conf")

# Installed in a Kaldi recipe, take its settings. They expect their own directory and a lax shell,
# and may set any variable, so only what they export, and the launcher, come back.
if [ -n "${age_outer:-}" ]; then
  age_conf+=(--conf-dir "$age_outer/conf")
  age_settings=$(
    set +euo pipefail
    cd "$age_outer" || exit
    # shellcheck disable=SC1090
    for file in ./path.sh ./cmd.sh; do [ ! -f $file ] || . $file >&2; done
    export train_cmd
    export -n PWD OLDPWD SHELLOPTS BASHOPTS
    export -p
  ) || { echo "$0: path.sh or cmd.sh in $age_outer failed" >&2; exit 1; }
  eval "$age_settings"
  PATH=$PATH:${age_python%/*}
fi

age_install() {
  [ -n "${UNCERTAIN_AGE_PYTHON:-}" ] || "$age_root/steps/lib/install.sh" "$@"
}

age_help() {
  sed -n '2,/^[^#]/{/shellcheck/d;s/^# \{0,1\}//p;}' "$0"
}

# Become `uncertain-age "$@"`, so that signals reach it.
age_exec() {
  local word
  for word in "$@"; do
    [ "$word" != -- ] || break
    if [ "$word" = --help ] || [ "$word" = -h ]; then
      age_help
      echo
      # Help is not worth an install, nor an error if that is unfinished.
      "$age_python" -P -m uncertain_age "$@" 2>/dev/null || true
      exit 0
    fi
  done
  age_install requirements.txt
  exec "$age_python" -P -m uncertain_age "$@"
}

# Run a script, and stop it if we are stopped. Left to itself, bash would leave it running.
age_run() {
  trap 'trap "" INT TERM; kill $! 2>/dev/null && wait $!; exit 130' INT TERM
  (trap - INT QUIT && exec "$@") <&0 &
  wait $!
  trap - INT TERM
}

# Wait until no other run has FOLDER, and keep it until the file descriptor FD is closed.
# Usage: age_claim FD FOLDER
age_claim() {
  command -v flock >/dev/null || return 0
  local lock=${2%/*}/.${2##*/}.lock
  mkdir -p -- "${lock%/*}"
  eval "exec $1>>\"\$lock\""
  flock --nonblock "$1" && return
  echo "$0: waiting for another run that is working in $2" >&2
  age_run flock "$1"
}

age_usage_error() {
  echo "$0: $1; see $0 --help" >&2
  exit 2
}

# Kaldi's `--name value` options. The caller lists its variables in the array `options`, and its
# opening comment is the help. Anything else goes to the array `others`.
age_parse() {
  local age_option age_value  # not names that an option could have
  others=()
  while [ $# -gt 0 ]; do
    age_option=${1#--}
    age_option=${age_option//-/_}
    age_value=${2:-}
    if [ "$1" = --help ] || [ "$1" = -h ]; then
      age_help
      exit 0
    elif [[ ! $1 =~ ^--[a-z][a-z0-9_-]*$ ]]; then
      age_usage_error "expected --name value, not '$1'"
    elif [[ -z $age_value || $age_value == --* ]]; then
      age_usage_error "$1 needs a value"
    fi
    # Further on, a path that starts with a dash would be taken for an option.
    [[ $age_value != -* || ! ($age_option == *_dir || -e $age_value) ]] || age_value=./$age_value
    # shellcheck disable=SC2154  # set by the caller
    if [[ " ${options[*]} " == *" $age_option "* ]]; then
      printf -v "$age_option" %s "$age_value"
    else
      others+=("$1" "$age_value")
    fi
    shift 2
  done
}

# Refuse a value now, rather than hours later in the stage that takes it.
# Usage: age_expect PATTERN WANTED VARIABLE...
age_expect() {
  local age_option
  for age_option in "${@:3}"; do
    [[ ${!age_option} =~ ^($1)?$ ]] ||
      age_usage_error "--${age_option//_/-} takes $2, not '${!age_option}'"
  done
}
