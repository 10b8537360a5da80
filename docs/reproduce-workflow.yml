name: Reproduce
on: [push, pull_request]
permissions:
  contents: read

env:
  HARNESS: ${{ vars.HARNESS }}  # what pip installs: a wheel, or git+https://...@COMMIT
  PACKAGE: reference.zip  # made with `mlperf package results -o reference.zip`
  SIGNER: ${{ vars.SIGNER }}  # what `mlperf key` printed for the package's author

jobs:
  reproduce:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "$HARNESS"
      - name: Cache images and data
        uses: actions/cache@v4
        with:
          path: |
            ~/.cache/mlperf-edu/packages
            ~/.cache/mlperf-edu/layers
            ~/.cache/mlperf-edu/derived
            ~/.cache/mlperf-edu/data
          key: mlperf-${{ runner.arch }}-${{ hashFiles(env.PACKAGE) }}
          restore-keys: mlperf-${{ runner.arch }}-
      - name: Reproduce
        run: >-
          mlperf reproduce "$PACKAGE" --require identical --signer "$SIGNER"
          --junit results/junit.xml --summary "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: reproduction
          path: results
