#!/usr/bin/env bash
# Builds a MinIO image for the minioImage setting: build.sh [TAG] [LINUX_MINIO_BINARY]
# Without a binary it takes conda-forge's, which needs micromamba.
set -euo pipefail
tag=${1:-spotcheck-minio}
context=$(mktemp -d)
trap 'rm -rf "$context"' EXIT

binary=${2:-}
if [[ -z $binary ]]; then
  platform=linux-64
  [[ $(uname -m) == x86_64 ]] || platform=linux-aarch64
  micromamba create --yes --quiet --prefix "$context/env" --platform "$platform" \
    --override-channels --channel conda-forge minio-server
  binary=$context/env/bin/minio
fi
mkdir "$context/image"
cp "$binary" "$context/image/minio"
cp "$(dirname "$0")/Dockerfile" "$context/image"
docker build --tag "$tag" "$context/image"
