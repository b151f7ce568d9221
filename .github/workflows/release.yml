# Publishes the binaries of every commit on main and of every tag, named by their source, which is
# where the action looks for them. A tag also gets a release of its own, for scripts/install.sh.
name: Release
on:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

concurrency:
  group: release-${{ github.sha }}

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - { platform: linux-x64, os: ubuntu-24.04 }
          - { platform: linux-arm64, os: ubuntu-24.04-arm }
          - { platform: darwin-arm64, os: macos-latest }
          - { platform: darwin-x64, os: macos-15-intel }
          - { platform: win32-x64, os: windows-latest }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      # Templates and workflows are compiled in, and must be the same bytes everywhere.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - run: rustup toolchain install stable --profile minimal && rustup default stable
      - name: Build
        env:
          PLATFORM: ${{ matrix.platform }}
        run: |
          binary=$(scripts/build)
          version=$("$binary" --version)
          if [[ $GITHUB_REF_TYPE == tag && $GITHUB_REF_NAME != "v$version" ]]; then
            echo "::error::Cargo.toml has the version $version, which is not the tag's"
            exit 1
          fi
          gzip -9 <"$binary" >"testfile-$PLATFORM.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.platform }}
          path: testfile-${{ matrix.platform }}.gz
          overwrite: true

  binaries:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v4
        with:
          pattern: binary-*
          merge-multiple: true
          path: ${{ runner.temp }}/assets
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          build=$(node scripts/action/fingerprint.cjs)
          cd "$RUNNER_TEMP/assets"
          sha256sum testfile-*.gz >SHA256SUMS
          # A release is never changed. gh keeps it a draft until all of its files are there.
          publish() {
            gh release view "$1" >/dev/null 2>&1 || gh release create "$@" SHA256SUMS testfile-*.gz
          }
          publish "$build" --prerelease --target "$GITHUB_SHA" --notes "Built for the action from $GITHUB_SHA."
          if [[ $GITHUB_REF_TYPE == tag ]]; then
            publish "$GITHUB_REF_NAME" --verify-tag --notes "See CHANGELOG.md."
          fi

  image:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v4
        with:
          pattern: binary-linux-*
          merge-multiple: true
          path: image
      - name: Publish
        env:
          TOKEN: ${{ github.token }}
        run: |
          gzip -dc image/testfile-linux-x64.gz >image/testfile-amd64
          gzip -dc image/testfile-linux-arm64.gz >image/testfile-arm64
          chmod 755 image/testfile-amd64 image/testfile-arm64
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker buildx create --use
          # The Containerfile runs nothing, so the other architecture needs no emulator.
          docker buildx build --push --platform linux/amd64,linux/arm64 --file tekton/Containerfile \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --tag "ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}" image
