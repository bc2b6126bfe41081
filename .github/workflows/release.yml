name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  build:
    strategy:
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: scripts/release-archive.sh "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
      - name: Install what was built, under the tag's version, and run it
        run: |
          scripts/install.sh "file://$PWD/dist" "${GITHUB_REF_NAME#v}" "$RUNNER_TEMP/bin"
          cd "$RUNNER_TEMP"
          bin/rook demo
          bin/rook run "$GITHUB_WORKSPACE/examples/orders/suite.yaml" --strict
      - uses: actions/upload-artifact@v4
        with: {name: "${{ matrix.os }}", path: dist}
  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: {path: dist, merge-multiple: true}
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
