# Tests an image, and signs the result keylessly onto it. Copy it to .github/workflows/,
# and call it from the workflow that builds the image. That job must grant `contents: read` and the
# permissions of `sign`.
name: Test and attest
on:
  workflow_call:
    inputs:
      image:
        description: The image's name, without a tag
        type: string
        required: true
      digest:
        description: Its digest, as sha256:…
        type: string
        required: true

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      # Set up your toolchain here.
      - uses: testfile-dev/testfile@main
        with:
          subject: ${{ inputs.image }}@${{ inputs.digest }}

  # A job of its own: no test runs where a signature can be asked for.
  sign:
    needs: test
    runs-on: ubuntu-latest
    permissions:
      id-token: write
      attestations: write
      artifact-metadata: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: testfile-run
      # `gh attestation verify` does not look at the result, so only a pass is signed.
      - run: jq -e '.result == "PASSED" or .result == "WARNED"' predicate.json
      # As `testfile verify` does, require the whole suite: nothing filtered out, cached or overridden.
      - run: >-
          jq -e '.testfile | .subjectRecorded and .overrides == [] and .incompleteTests == null
          and all(.tests[]; . != "filteredOut" and . != "cached")' predicate.json
      # The artifact may be that of an earlier attempt, about another image.
      - run: jq -e '"sha256:" + .testfile.subject.digest.sha256 == env.DIGEST' predicate.json
        env:
          DIGEST: ${{ inputs.digest }}
      - uses: actions/attest@v4
        with:
          subject-name: ${{ inputs.image }}
          subject-digest: ${{ inputs.digest }}
          predicate-type: https://in-toto.io/attestation/test-result/v0.1
          predicate-path: predicate.json
