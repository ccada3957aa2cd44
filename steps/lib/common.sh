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
  if [[ " $* " == *" --help "* ]]; then
    age_help
    command -v "$age_python" >/dev/null || exit 0  # help is not worth an install
    echo
  fi
  age_install requirements.txt
  exec "$age_python" -P -m uncertain_age "$@"
}

age_usage_error() {
  echo "$0: $1; see $0 --help" >&2
  exit 2
}

# Kaldi's `--name value` options. The caller lists its variables in the array `options`, and its
# opening comment is the help. Anything else goes to the array `others`.
age_parse() {
  local age_option  # not a name that an option could have
  others=()
  while [ $# -gt 0 ]; do
    age_option=${1#--}
    age_option=${age_option//-/_}
    if [ "$1" = --help ] || [ "$1" = -h ]; then
      age_help
      exit 0
    elif [[ $1 != --* || $1 == *=* ]]; then
      age_usage_error "expected --name value, not '$1'"
    elif [ $# -lt 2 ] || [ -z "$2" ]; then
      age_usage_error "$1 needs a value"
    fi
    # shellcheck disable=SC2154  # set by the caller
    if [[ " ${options[*]} " == *" $age_option "* ]]; then
      printf -v "$age_option" %s "$2"
    else
      others+=("$1" "$2")
    fi
    shift 2
  done
}
