#!/bin/sh
# Builds this machine's release into dist/: an archive, a Python wheel, the npm packages, and their checksums.
# Its one argument, if any, is the SOURCE that package.py describes.
set -eu
cd "$(dirname "$0")/.."
target=$(rustc -vV | sed -n 's/^host: //p')

# A static program runs on any Linux. Naming the target keeps the flag away from the build's own tools.
case $target in
    *-linux-*) export RUSTFLAGS="${RUSTFLAGS:-} -C target-feature=+crt-static" ;;
esac
cargo build --release --locked --target "$target"
python3 scripts/package.py "${CARGO_TARGET_DIR:-target}/$target/release/rook" "$target" dist "$@"
