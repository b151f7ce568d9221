# Two shards and their merge, for .buildkite/pipeline.yml. The agents need curl and your toolchain.
env:
  TESTFILE_INSTALLER: https://raw.githubusercontent.com/testfile-dev/testfile/main/scripts/install.sh

steps:
  - key: test
    label: Tests
    parallelism: 2
    command: |
      curl -fsSL "$$TESTFILE_INSTALLER" | sh
      ~/.local/bin/testfile ci --shard auto
    artifact_paths: [junit.xml, ".testfile/runs/**/*"]

  - key: merge
    label: Merge
    depends_on: test
    allow_dependency_failure: true
    command: |
      curl -fsSL "$$TESTFILE_INSTALLER" | sh
      buildkite-agent artifact download ".testfile/runs/**/*" . --step test
      ~/.local/bin/testfile ci merge --expect 2
    artifact_paths: [junit.xml, ".testfile/runs/*-merged/**/*"]
