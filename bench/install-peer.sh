#!/bin/sh
# install-peer.sh jax|torch FOLDER makes a Python environment that has the peer, or leaves nothing.
set -eu
peer=$1
folder=$(realpath --canonicalize-missing "$2")
if [ -e "$folder" ]; then
  echo "$folder exists already" >&2
  exit 1
fi
trap 'rm -rf "$folder"' EXIT
trap 'exit 1' INT TERM

with_pip() {
  "$(dirname "$0")/../tools/require-packages.sh" python3-venv
  python3 -m venv "$folder"
  "$folder/bin/pip" install --quiet "$@"
}

if [ "$peer" = jax ]; then
  with_pip jax==0.10.2
elif command -v micromamba >/dev/null; then
  # PyPI's PyTorch brings gigabytes of GPU libraries with it.
  micromamba create --yes --quiet --prefix "$folder" --channel conda-forge pytorch-cpu=2.13 numpy
else
  with_pip 'torch==2.13.*' numpy
fi
trap - EXIT
