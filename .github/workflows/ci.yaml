name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: actions/cache@v4
        with:
          path: ~/.cache/kaiwo
          key: tools-${{ runner.os }}-${{ hashFiles('go.mod', 'test/tools/**') }}
          restore-keys: tools-${{ runner.os }}-
      - run: .ci/run
