name: Reproduce with mlperf
description: Rerun a packaged result, and fail unless it gives the same bits.
inputs:
  package:
    description: The package in the repository, as `mlperf package` made it.
    required: true
  signer:
    description: The fingerprint of the key that must have signed it, as `mlperf key` prints it.
    default: ""
  require:
    description: The least verdict that passes, `identical` or `within-tolerance`.
    default: identical
  options:
    description: More options of `mlperf reproduce`, with spaces between the words.
    default: ""
  artifact:
    description: The name under which the rerun and its signed verdict are uploaded. Empty uploads nothing.
    default: reproduction

# A pull request from a fork gets no secret and no variable, so nothing here uses one.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install the harness of this commit
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/mlperf"
        "$RUNNER_TEMP/mlperf/bin/pip" install --quiet --require-hashes -r "$GITHUB_ACTION_PATH/requirements/run.txt"
        "$RUNNER_TEMP/mlperf/bin/pip" install --quiet --no-deps --no-build-isolation "$GITHUB_ACTION_PATH"
    - name: Keep downloads between jobs
      uses: actions/cache@v4
      with:
        path: |
          ${{ runner.temp }}/mlperf-cache/mlperf-edu/packages
          ${{ runner.temp }}/mlperf-cache/mlperf-edu/data
        key: mlperf-${{ runner.arch }}-${{ hashFiles(inputs.package) }}
        restore-keys: mlperf-${{ runner.arch }}-
    - name: Reproduce
      shell: bash
      env:
        PACKAGE: ${{ inputs.package }}
        SIGNER: ${{ inputs.signer }}
        REQUIRE: ${{ inputs.require }}
        OPTIONS: ${{ inputs.options }}
      run: |
        read -rd '' -a options <<<"$OPTIONS" || true
        [ -z "$SIGNER" ] || options+=(--signer "$SIGNER")
        results=$RUNNER_TEMP/mlperf-results
        XDG_CACHE_HOME=$RUNNER_TEMP/mlperf-cache "$RUNNER_TEMP/mlperf/bin/mlperf" reproduce --require "$REQUIRE" \
          --output-dir "$results" --junit "$results/junit.xml" --summary "$GITHUB_STEP_SUMMARY" \
          "${options[@]}" -- "$PACKAGE"
    - if: always() && inputs.artifact != ''
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: ${{ runner.temp }}/mlperf-results
        if-no-files-found: ignore
