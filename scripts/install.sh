#!/bin/sh
# Installs a release of testfile, after checking its checksum. Needs curl.
#   TESTFILE_VERSION      a release's tag, such as v1.2.0 (default: the latest)
#   TESTFILE_INSTALL_DIR  default: ~/.local/bin
#   TESTFILE_RELEASES     the releases of a fork or a mirror
set -eu

fail() {
  echo "error: $1" >&2
  exit 1
}

# A function, so that a script cut short in a pipe does nothing.
install_testfile() {
  releases=${TESTFILE_RELEASES:-https://github.com/testfile-dev/testfile/releases}
  folder=${TESTFILE_INSTALL_DIR:-$HOME/.local/bin}
  case ${TESTFILE_VERSION:-latest} in
    latest) release=$releases/latest/download ;;
    [0-9]*) release=$releases/download/v$TESTFILE_VERSION ;;
    *) release=$releases/download/$TESTFILE_VERSION ;;
  esac
  name=testfile
  case $(uname -s) in
    Linux) system=linux ;;
    Darwin) system=darwin ;;
    MINGW* | MSYS* | CYGWIN*) system=win32 name=testfile.exe ;;
    *) fail "there is no binary for $(uname -s); build one with cargo" ;;
  esac
  case $(uname -m) in
    x86_64 | amd64) asset=testfile-$system-x64.gz ;;
    aarch64 | arm64) asset=testfile-$system-arm64.gz ;;
    *) fail "there is no binary for $(uname -m); build one with cargo" ;;
  esac

  mkdir -p "$folder"
  # Beside its place, so that the binary appears whole or not at all.
  scratch=$(mktemp -d "$folder/.testfile-XXXXXX")
  trap 'rm -rf "$scratch"' EXIT
  trap 'exit 1' HUP INT TERM
  for file in SHA256SUMS "$asset"; do
    curl -fsSL --retry 3 -o "$scratch/$file" "$release/$file" || fail "cannot download $release/$file"
  done
  hasher="shasum -a 256"
  if command -v sha256sum >/dev/null; then hasher=sha256sum; fi
  found=$($hasher <"$scratch/$asset" | cut -d ' ' -f 1)
  grep -q "^$found [ *]$asset\$" "$scratch/SHA256SUMS" ||
    fail "$release/$asset has the checksum $found, which is not the published one"
  gzip -dc "$scratch/$asset" >"$scratch/$name"
  chmod 755 "$scratch/$name"
  version=$("$scratch/$name" --version)
  mv -f "$scratch/$name" "$folder/$name"

  echo "installed testfile $version as $folder/$name"
  case :$PATH: in
    *:"$folder":*) ;;
    *) echo "note: $folder is not on your PATH" ;;
  esac
}

install_testfile
