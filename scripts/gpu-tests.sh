#!/usr/bin/env bash
# Builds the tests that need a GPU into one archive in bin/, or runs them from it, which needs no Go.
#
#   scripts/gpu-tests.sh build
#   scripts/gpu-tests.sh run [TEST FLAGS...]
#   scripts/gpu-tests.sh sanitize [TEST FLAGS...]
set -euo pipefail
cd "$(dirname "$0")/.."
archive=bin/gpu-tests.tar.gz
mkdir -p bin
tests=$(mktemp -d "$PWD/bin/tests.XXXXXX")
trap 'rm -rf "$tests"' EXIT

build() {
	grep -rlE --include='*_test.go' '^func Test\w*GPU' torchmfc | xargs -n 1 dirname | sort -u | while read -r package; do
		"${GO:-go}" test -c -ldflags=-s -o "$tests/$package/gpu.test" "./$package"
	done
	tar -czf "$archive" -C "$tests" torchmfc
}

# Without a GPU the tests would skip, which must not look like a pass.
unpack() {
	local diagnosis
	diagnosis=$(bin/torchmfc doctor --json) || true # The tests say more of a GPU that fails.
	if [[ $diagnosis != *'"device":"cuda'* ]]; then
		echo "the GPU tests need a GPU; see bin/torchmfc doctor" >&2
		exit 4
	fi
	tar -xzf "$archive" -C "$tests" --no-same-owner
}

run() {
	local binaries binary status=0
	unpack
	binaries=$(cd "$tests" && find . -name gpu.test | sort)
	for binary in ${binaries:?there are no tests in $archive}; do
		(cd "$(dirname "$binary")" && "$tests/$binary" -test.run GPU -test.v -test.timeout 30m "$@") || status=1
	done
	exit $status
}

# Watches the generated kernels. Without libtorch's cache, each tensor has bounds of its own.
sanitize() {
	local tool status=0
	if ! command -v compute-sanitizer >/dev/null; then
		echo "compute-sanitizer is not on PATH, so the kernels' memory and races were NOT checked" >&2
		exit 0
	fi
	unpack
	for tool in memcheck racecheck synccheck; do
		(cd torchmfc/internal/fused && PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool "$tool" --error-exitcode 1 \
			--report-api-errors no --kernel-name kne=forward --kernel-name kne=adjoint --kernel-name kne=pack \
			"$tests/torchmfc/internal/fused/gpu.test" -test.run '^TestGPUAgrees' -test.v -test.timeout 1h "$@") || status=1
	done
	exit $status
}

case ${1-} in
build) build ;;
run) run "${@:2}" ;;
sanitize) sanitize "${@:2}" ;;
*) echo "usage: $0 build | run [TEST FLAGS...] | sanitize [TEST FLAGS...]" >&2 && exit 2 ;;
esac
