# shellcheck shell=bash
# Source this to put `uncertain-age` on the PATH, from the recipe's own virtual environment.
# To use a Python that already has the package instead, export UNCERTAIN_AGE_PYTHON.
age_root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")" && pwd)
age_python=${UNCERTAIN_AGE_PYTHON:-$age_root/.venv/bin/python}
PATH=$(dirname "$age_python"):$PATH
export PATH LC_ALL=C PYTHONUTF8=1
