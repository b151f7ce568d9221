# Like platforms.yml, with a merge job that moves the artifacts itself.
name: Tests
on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - uses: testfile-dev/testfile@main

  merge:
    needs: test
    if: always()
    runs-on: ubuntu-latest
    steps:
      - uses: testfile-dev/testfile@main
        with:
          command: install
      - uses: actions/download-artifact@v4
        with:
          pattern: testfile-run-*
          path: downloaded
      - run: testfile merge downloaded/testfile-run-* --dir . --needs "$NEEDS"
        env:
          NEEDS: ${{ toJSON(needs) }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: testfile-run-merged
          path: .testfile/runs/*-merged
          include-hidden-files: true
          overwrite: true
