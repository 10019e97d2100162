#!/usr/bin/env bash
# Installs torchmfc, libtorch and a compiled shim under PREFIX, for use where there is no compiler.
# The result must stay at that path, and runs with the two variables printed at the end.
#
#   scripts/build-image.sh PREFIX cpu|cuda
set -euo pipefail
if [[ $# -ne 2 || ($2 != cpu && $2 != cuda) || -e $1 ]]; then
	echo "usage: $0 PREFIX cpu|cuda, where PREFIX does not exist yet" >&2
	exit 2
fi
prefix=$(realpath -m "$1")
cd "$(dirname "$0")/.."
umask 022

# A linked worktree's .git points out of the build context.
stamp=auto
git rev-parse HEAD &>/dev/null || stamp=false
go build -trimpath -buildvcs=$stamp -ldflags="$(scripts/image-ldflags.sh)" -o "$prefix/bin/torchmfc" ./cmd/torchmfc
export TORCHMFC_CACHE=$prefix/cache
"$prefix/bin/torchmfc" setup --device "$2" --own

cd "$prefix"
mv cache/shim-*.so shim.so
root=$(find cache -path '*/lib/libtorch_cpu.so' -printf '%h\n' -quit)
ln -s "${root%/lib}" libtorch
# Headers and static libraries have done their work.
find cache -name include -type d -prune -exec rm -r {} + -o -name '*.a' -exec rm {} + -o -name '*.lock' -exec rm {} +
chmod -R a+rX .

printf 'TORCHMFC_SHIM=%s\nLIBTORCH=%s\n' "$prefix/shim.so" "$prefix/libtorch"
