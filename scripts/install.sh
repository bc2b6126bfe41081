#!/bin/sh
# Installs a release's program for this machine: `install.sh RELEASE_URL VERSION FOLDER`.
set -eu
release=$1 version=$2 folder=$3

case $(uname -s) in
    Linux) system=unknown-linux-gnu ;;
    Darwin) system=apple-darwin ;;
    *) echo "rook has no release for $(uname -s)" >&2; exit 1 ;;
esac
name=rook-$version-$(uname -m | sed s/arm64/aarch64/)-$system

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
for file in "$name.tar.gz" "$name.sha256"; do
    curl --fail --silent --show-error --location --output "$scratch/$file" "$release/$file"
done
(cd "$scratch" && grep -F "$name.tar.gz" "$name.sha256" | shasum -a 256 -c -)
tar -xzf "$scratch/$name.tar.gz" -C "$scratch" "$name/rook"
mkdir -p "$folder"
install "$scratch/$name/rook" "$folder/rook"
