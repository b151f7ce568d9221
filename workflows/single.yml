# One job that runs the Testfile. Copy it to .github/workflows/.
name: Tests
on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      # Set up your toolchain here.
      - uses: testfile-dev/testfile@main
