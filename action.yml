name: rook
description: Installs a release of rook, runs a suite, and writes the job's summary
inputs:
  suite:
    description: The suite to run, or a folder of suites. Without one, rook is only installed
    default: ""
  flags:
    description: Further flags for `rook run`, split at white space. The run is strict unless they give another gate
    default: ""
  version:
    description: The release to install
    default: 0.2.0
  release-url:
    description: Where that release's files are. The default is the release in the repository of this action
    default: ""
runs:
  using: composite
  steps:
    - name: Install rook
      shell: bash
      env:
        VERSION: ${{ inputs.version }}
        RELEASE_URL: ${{ inputs.release-url }}
        REPOSITORY: ${{ github.action_repository || github.repository }}
      run: |
        url=${RELEASE_URL:-$GITHUB_SERVER_URL/$REPOSITORY/releases/download/v$VERSION}
        sh "$GITHUB_ACTION_PATH/scripts/install.sh" "$url" "$VERSION" "$RUNNER_TEMP/rook"
        echo "$RUNNER_TEMP/rook" >> "$GITHUB_PATH"
    - name: Run the suite
      if: inputs.suite != ''
      shell: bash
      env:
        SUITE: ${{ inputs.suite }}
        FLAGS: ${{ inputs.flags }}
      run: |
        read -r -d '' -a flags <<< "$FLAGS" || true
        summary=$(mktemp -d)/summary.md
        status=0
        rook run "$SUITE" --markdown "$summary" "${flags[@]}" || status=$?
        if [ -f "$summary" ]; then cat "$summary" >> "$GITHUB_STEP_SUMMARY"; fi
        exit "$status"
