#!/usr/bin/env bash
# Install the test tools if need be, and run the tests.
# Usage: tests/run.sh [pytest arguments]

# shellcheck source=steps/lib/common.sh
. "$(dirname "$(readlink -f "$0")")/../steps/lib/common.sh"
if [ "${1:-}" = --help ]; then
  age_help
  exit 0
fi
age_install requirements-dev.txt
cd "$age_root"
exec "$age_python" -m pytest --numprocesses 2 --dist loadgroup "$@"
