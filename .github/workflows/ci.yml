name: CI
on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.head_ref || github.sha }}
  cancel-in-progress: true

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      # The tests compare output with files byte for byte.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/registry
            target
          key: cargo-${{ matrix.os }}-${{ hashFiles('Cargo.lock') }}
      # The version that we require, so that a new lint cannot break an old commit.
      - name: Install Rust
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$version" --profile minimal --component clippy,rustfmt
          rustup default "$version"
      - name: Install the linters of the scripts
        if: runner.os == 'Linux'
        run: pipx install ruff==0.17.8 && pipx install mypy==2.5.0
      - run: cargo build --locked
      - uses: ./
        with:
          binary: target/debug/testfile${{ runner.os == 'Windows' && '.exe' || '' }}
      - name: Keep the binary for the merge
        if: always() && runner.os == 'Linux'
        uses: actions/upload-artifact@v4
        with:
          name: binary
          path: target/debug/testfile
          retention-days: 7
          overwrite: true

  merge:
    needs: test
    if: always()
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v4
        with:
          name: binary
          path: ${{ runner.temp }}
      - uses: ./
        with:
          command: merge
          expect: 3
          needs: ${{ toJSON(needs) }}
          binary: ${{ runner.temp }}/testfile
