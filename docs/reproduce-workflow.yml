on: [push, pull_request]
permissions: {contents: read}
jobs:
  reproduce:
    runs-on: ubuntu-24.04
    steps: [{uses: actions/checkout@v5}, {uses: OWNER/HARNESS@COMMIT, with: {package: reference.zip}}]
