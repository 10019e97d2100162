#!/usr/bin/env bash
# Builds the wheel, and tests it as installed, away from the source. Arguments go to pytest.
# PYTHON needs the package's dependencies, and hatchling, pytest, nbclient, ipykernel and matplotlib.
set -euo pipefail
cd "$(dirname "$0")/.."

python=${PYTHON:-python3}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$python" -m pip install --quiet --no-index --no-deps --no-build-isolation --target "$work" ./python
PYTHONPATH=$work "$python" -m pytest -q -p no:cacheprovider python/tests "$@"
