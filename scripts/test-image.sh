#!/usr/bin/env bash
# Checks a Dockerfile without a container engine. It runs the file's build script, and then trains
# with the file's variables as an unknown user with no network, no compiler and no writable home.
# It needs root.
#
#   scripts/test-image.sh [DOCKERFILE]
set -euo pipefail
dockerfile=$(realpath "${1:-$(dirname "$0")/../docker/Dockerfile.cpu}")
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
prefix=$work/opt
install -d -m 1777 "$work/runs"

# Prints the arguments of the instructions that start with $1, moved from /opt/torchmfc and /runs to our folders.
instructions() { sed -n "s|/opt/torchmfc|$prefix|g; s|=/runs|=$work/runs|; s|^$1||p" "$dockerfile"; }

read -ra arguments < <(instructions 'RUN scripts/build-image.sh ')
scripts/build-image.sh "${arguments[@]}"
mapfile -t variables < <(instructions 'ENV ')

# The final stage is bare Debian, so only the C library may come from outside the prefix.
outside=$(ldd "$prefix/bin/torchmfc" "$prefix/shim.so" | grep '=>' | grep -vE "=> $prefix/|lib(c|m|dl|rt|pthread|resolv|util)\.so" || true)
if [[ -n $outside ]]; then
	printf 'the image would lack:\n%s\n' "$outside" >&2
	exit 1
fi

contained() {
	unshare --net setpriv --reuid 54321 --regid 54321 --clear-groups --no-new-privs \
		env -i -C "$work/runs" PATH="$prefix/bin" HOME=/ TMPDIR=/ "${variables[@]}" torchmfc "$@"
}
contained doctor
[[ $(contained --version) != *devel* ]]
contained train systemic-risk --iterations 20 --particles 32 --threads 1 --out first
test -s "$work/runs/first/policy.safetensors"
echo "ok: $(basename "$dockerfile"), $(du -sh "$prefix" | cut -f 1)"
