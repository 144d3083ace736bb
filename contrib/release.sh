#!/usr/bin/env bash
# Builds a release archive for this system, in a folder (dist unless one is given),
# and prints its path. DuckDB is linked in through cgo, so there is no cross build.
set -euo pipefail
mkdir -p "${1:-dist}"
out=$(cd "${1:-dist}" && pwd)
cd "$(dirname "${BASH_SOURCE[0]}")/.."

name=dredge-$(git describe --tags --always --dirty)-$(go env GOOS)-$(go env GOARCH)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/$name/contrib"

go build -buildvcs=true -trimpath -ldflags='-s -w' -o "$work/$name/dredge" ./cmd/dredge
cp -R LICENSE README.md docs "$work/$name"
cp contrib/dredge.service contrib/postgres_wrappers.sql "$work/$name/contrib"

# The licences of all that is linked in.
go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/dredge | sort -u |
  while read -r module dir; do
    mkdir -p "$work/$name/licenses/$module"
    find "$dir" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) \
      -exec install -m 644 {} "$work/$name/licenses/$module" \;
  done

tar -C "$work" -czf "$out/$name.tar.gz" "$name"
echo "$out/$name.tar.gz"
