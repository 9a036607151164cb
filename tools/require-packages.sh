#!/bin/sh
# Installs those of the named Debian packages that are missing. On any system but Debian 12 it only
# names them, and leaves it to the build to find their equivalents.
set -eu

missing=
for package in "$@"; do
  status=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null || true)
  [ "$status" = installed ] || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

if ! grep -qs '^12\.' /etc/debian_version; then
  echo "Gradix needs these Debian 12 packages, or this system's equivalents:$missing" >&2
  exit 0
fi

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
echo "Installing$missing"
$sudo apt-get update
# shellcheck disable=SC2086 # One word for each package.
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends $missing
