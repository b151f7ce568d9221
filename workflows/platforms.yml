# Linux, macOS and Windows, merged into one run. Copy it to .github/workflows/,
# and make `merge` the required check.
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
      # Set up your toolchain here.
      - uses: testfile-dev/testfile@main

  merge:
    needs: test
    # GitHub counts a skipped job as a passed check.
    if: always()
    runs-on: ubuntu-latest
    steps:
      - uses: testfile-dev/testfile@main
        with:
          command: merge
          expect: 3
          needs: ${{ toJSON(needs) }}
