# On a pull request, only the tests whose `inputs` changed; on main, all of them.
# Copy it to .github/workflows/.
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
        with:
          # The comparison needs the base branch, and where this one left it.
          fetch-depth: 0
      # Set up your toolchain here.
      - uses: testfile-dev/testfile@main
        with:
          changed: ${{ github.event_name == 'pull_request' }}
