# Two shards, for .circleci/config.yml.
version: 2.1

jobs:
  test:
    docker:
      # Or an image with your toolchain, and curl.
      - image: cimg/base:current
    parallelism: 2
    steps:
      - checkout
      - run:
          name: Tests
          command: |
            curl -fsSL https://raw.githubusercontent.com/testfile-dev/testfile/main/scripts/install.sh | sh
            ~/.local/bin/testfile ci --shard auto
      - store_test_results:
          path: junit.xml
      - store_artifacts:
          path: .testfile/runs

workflows:
  test:
    jobs: [test]
