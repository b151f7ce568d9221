# `include` this file. It adds the job `testfile`; further jobs can extend `.testfile`.
# Settings are variables: `filter-tags` is TESTFILE_FILTER_TAGS. Set up your toolchain in
# `before_script`, or name an image that has it, and curl.
variables:
  TESTFILE_NODE_IMAGE: node:22
  TESTFILE_INSTALLER: https://raw.githubusercontent.com/testfile-dev/testfile/main/scripts/install.sh

.testfile:
  image: $TESTFILE_NODE_IMAGE
  interruptible: true
  script:
    - |
      TESTFILE_INSTALL_DIR=$(mktemp -d)
      export TESTFILE_INSTALL_DIR PATH="$TESTFILE_INSTALL_DIR:$PATH"
      curl -fsSL "$TESTFILE_INSTALLER" | sh
    - |
      base=${TESTFILE_CHANGED_SINCE-${CI_MERGE_REQUEST_TARGET_BRANCH_NAME:-}}
      if [ -n "$base" ] && echo "${TESTFILE_CHANGED:-}" | grep -qi true; then
        if [ "$(git rev-parse --is-shallow-repository)" = true ]; then git fetch -q --unshallow origin; fi
        # The base may also be a tag or a commit, which testfile then looks for itself.
        git fetch -q origin "+refs/heads/$base:refs/remotes/origin/$base" || true
      fi
    - testfile ci
  artifacts:
    when: always
    expire_in: 2 weeks
    paths:
      - "**/.testfile/runs/"
      - junit.xml
    reports:
      junit: junit.xml

# For jobs with `parallel`: extend this in a later stage, or with `needs`.
.testfile-merge:
  extends: .testfile
  when: always
  variables:
    TESTFILE_COMMAND: merge

testfile:
  extends: .testfile
