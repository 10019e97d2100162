#!/usr/bin/env bash
# Prints the linker's flags for an image's command. Go takes the version from the repository's commit.
# For a copy of the source without one, the flags supply a hash of the source as the version.
set -euo pipefail
cd "$(dirname "$0")/.."
hash=$(find go.mod go.sum cmd problems torchmfc -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum)
echo "-s -X github.com/torchmfc/torchmfc/torchmfc/internal/job.sourceVersion=source-${hash:0:12}"
