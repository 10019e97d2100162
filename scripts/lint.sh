#!/usr/bin/env bash
# Checks the format and style of all Go, Python and shell code.
# It needs golangci-lint, ruff, mypy and shellcheck; mypy takes the libraries' types from TORCHMFC_PYTHON, and for python/ from PYTHON.
set -euo pipefail
cd "$(dirname "$0")/.."

tracked() { git ls-files --cached --others --exclude-standard -- "$@"; }

unformatted=$(tracked '*.go' | xargs gofmt -l)
if [[ -n $unformatted ]]; then
	printf 'not formatted by gofmt:\n%s\n' "$unformatted" >&2
	exit 1
fi

for module in $(tracked '*go.mod'); do
	(cd "$(dirname "$module")" && go vet ./... && golangci-lint run --allow-parallel-runners ./...)
done

tracked '*.py' '*.ipynb' | xargs -r ruff check
tracked '*.py' '*.ipynb' | xargs -r ruff format --check
# Scripts in one folder import each other, so each folder is checked by itself.
for folder in $(tracked '*.py' ':!python' | xargs -r -n 1 dirname | sort -u); do
	mypy --disallow-untyped-defs --ignore-missing-imports --python-executable "${TORCHMFC_PYTHON:-python3}" "$folder"/*.py
done
tracked 'python/*.py' | xargs mypy --strict --allow-untyped-calls --python-executable "${PYTHON:-python3}"

tracked '*.sh' '*.sbatch' .ci/run | xargs shellcheck
