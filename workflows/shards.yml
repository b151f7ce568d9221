# The suite in four shards, merged into one run. Copy it to .github/workflows/,
# and make `merge` the required check.
#
# The artifact testfile-run-merged holds a timings.json. Commit it as testfile-timings.json,
# and the shards take about equally long.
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
        shard: [1/4, 2/4, 3/4, 4/4]
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      # Set up your toolchain here.
      - uses: testfile-dev/testfile@main
        with:
          shard: ${{ matrix.shard }}
          timings: ${{ hashFiles('testfile-timings.json') && 'testfile-timings.json' || '' }}

  merge:
    needs: test
    # GitHub counts a skipped job as a passed check.
    if: always()
    runs-on: ubuntu-latest
    steps:
      - uses: testfile-dev/testfile@main
        with:
          command: merge
          expect: 4
          needs: ${{ toJSON(needs) }}
