#!/usr/bin/env bash
# install.sh [FOLDER]: installs or upgrades the edge client from this clone, in /opt/nightrounds by default.
set -euo pipefail
folder=${1:-/opt/nightrounds}
clone=$(cd "$(dirname "$0")/../.." && pwd)
pip=("$folder/bin/python" -m pip install --quiet)

if [[ $(getconf LONG_BIT) == 64 ]]; then
    python3 -m venv "$folder"
    "${pip[@]}" "$clone"
    exit
fi

if [[ $(uname -m) == armv6l ]] || ! python3 -c 'import sys; sys.exit(sys.version_info[:2] != (3, 11))'; then
    echo "On a 32-bit system, TFLite needs ARMv7 and Python 3.11 (Bookworm). Install the 64-bit system instead." >&2
    exit 2
fi
# NumPy has no 32-bit ARM wheels, so it comes from the system. cffi has none either, and pip may compile it.
apt-get update
apt-get install --yes python3-venv python3-numpy python3-dev libffi-dev gcc
python3 -m venv --system-site-packages "$folder"
# A Pi 4 or 5 runs a 64-bit kernel even here, which would make pip choose the 64-bit interpreter. Under linux32 the
# machine is called armv8l, and only a recent pip knows that armv7l wheels fit it.
"${pip[@]}" --upgrade pip
linux32 "${pip[@]}" "$clone"
