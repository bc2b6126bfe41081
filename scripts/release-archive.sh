#!/bin/sh
# Builds dist/rook-VERSION-TARGET.tar.gz: the program, its manual, a man page, completions and schemas.
set -eu
cd "$(dirname "$0")/.."
cargo build --release --locked
program=${CARGO_TARGET_DIR:-target}/release/rook
name=rook-$("$program" --version | cut -d' ' -f2)-$(rustc -vV | sed -n 's/^host: //p')

rm -rf "dist/$name"
mkdir -p "dist/$name/completions" "dist/$name/schemas"
cp -R "$program" README.md CONTRIBUTING.md LICENSE docs "dist/$name"
"$program" man > "dist/$name/rook.1"
for shell in bash zsh fish; do
    "$program" completions "$shell" > "dist/$name/completions/rook.$shell"
done
for kind in scenario profile; do
    "$program" schema "$kind" > "dist/$name/schemas/$kind.json"
done
tar -czf "dist/$name.tar.gz" -C dist "$name"
rm -rf "dist/$name"
echo "dist/$name.tar.gz"
