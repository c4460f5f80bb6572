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
    # The real node is tested with Debian 12's containerd, and makes namespaces that an ordinary container may not.
    container:
      image: golang:1.26-bookworm
      options: --privileged
    timeout-minutes: 120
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
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
