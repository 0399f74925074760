#!/usr/bin/env bash
# Usage: install.sh COMMAND[,ALTERNATIVE]:PACKAGE...
# Installs the Debian package of each command that is missing.
set -euo pipefail

missing=()
for need in "$@"; do
    commands=${need%:*}
    # shellcheck disable=SC2086
    command -v ${commands//,/ } >/dev/null || missing+=("${need#*:}")
done
[ ${#missing[@]} -gt 0 ] || exit 0

if ! command -v apt-get >/dev/null; then
    echo "The tests need these on PATH: ${missing[*]}. Install them with your package manager." >&2
    exit 1
fi

as_root=()
[ "$(id -u)" = 0 ] || as_root=(sudo)

# Debian starts and enables a package's daemon, on every interface. The tests start their own, on loopback.
# A masked unit stays off, and outside systemd the policy file does the same.
if [ -d /run/systemd/system ]; then
    for package in "${missing[@]}"; do
        if [[ $package = prometheus* ]]; then "${as_root[@]}" systemctl mask "$package.service"; fi
    done
elif [ ! -e /usr/sbin/policy-rc.d ]; then
    trap '"${as_root[@]}" rm /usr/sbin/policy-rc.d' EXIT
    printf '#!/bin/sh\nexit 101\n' | "${as_root[@]}" install /dev/stdin /usr/sbin/policy-rc.d
fi
"${as_root[@]}" apt-get update --quiet
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install --yes --quiet --no-install-recommends "${missing[@]}"
