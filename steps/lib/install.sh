#!/usr/bin/env bash
# Make the recipe's virtual environment, unless it already has these pinned requirements.
# Usage: steps/lib/install.sh requirements.txt|requirements-dev.txt
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/../.."
requirements=${1:-requirements.txt}
stamp=.venv/$requirements.installed
# The folder counts too, since a virtual environment does not survive a move.
wanted=$({ pwd; cat setup.py requirements.txt "$requirements"; } | cksum)
installed() { [ -x .venv/bin/python ] && [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ]; }
installed && exit

mkdir -p .venv
if command -v flock >/dev/null; then
  exec 9>.venv/lock
  flock 9
  installed && exit
fi
python=${PYTHON:-python3}
if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11, 4))'; then
  echo "$0: needs Python 3.11.4 or later; name one with PYTHON=/path/to/python" >&2
  exit 1
fi
echo "Installing $requirements into $PWD/.venv" >&2
"$python" -m venv .venv >&2
.venv/bin/python -m pip install --quiet --requirement "$requirements" >&2
.venv/bin/python -m pip install --quiet --no-deps --editable . >&2
echo "$wanted" >"$stamp"
