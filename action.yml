name: Testfile
description: Run a project's Testfile, or merge the runs of a matrix into one verdict
branding:
  icon: check-circle
  color: green

inputs:
  command:
    description: "`start` runs the tests, `merge` joins this workflow run's legs, `install` only puts `testfile` on the PATH"
    default: start
  path:
    description: A Testfile, or a folder that holds one
    default: .
  filter:
    description: Keep tests by a part of their path, by tag, or by KEY:VALUE of a matrix
  filter-name:
    description: Keep tests whose path contains this text
  filter-tags:
    description: Keep tests that have one of these comma-separated tags
  filter-matrix:
    description: Keep only the matrix instances with this KEY:VALUE
  changed:
    description: Keep only the tests whose `inputs` changed; the checkout needs its history
    default: "false"
  changed-since:
    description: The base for `changed`
    default: ${{ github.base_ref }}
  shard:
    description: Run one share of the tests, as I/N, or `auto` to take that from the job's matrix
  timings:
    description: A file in the checkout by which to balance the shards
  fail-fast:
    description: Stop everything at the first failure
    default: "false"
  max-parallel:
    description: Run at most this many tests at a time
  engine:
    description: "`podman`, `docker` or `kubernetes`; by default the first that answers, and Kubernetes only in a pod"
  variants:
    description: KEY=VALUE pairs, separated by commas or lines, that tell this run from its siblings; by default the job's matrix values
  labels:
    description: KEY=VALUE pairs to search by, separated by commas or lines
  auto-labels:
    description: Add the branch, commit, pull request, job and so on as labels
    default: "true"
  reporter:
    description: Write a `junit` or `json` report
  output:
    description: The file for the report
  doctor:
    description: Check the machine before running
    default: "true"
  expect:
    description: For a merge, the legs that it needs, as a number or as lines of KEY=A,B
  needs:
    description: For a merge, the expression toJSON(needs); the merge then fails for a needed job that failed without leaving a failed run
  annotations:
    description: Annotate failures
    default: "true"
  summary:
    description: Write the job summary
    default: "true"
  statuses:
    description: "Post a commit status per test; needs `statuses: write`"
    default: "false"
  status-prefix:
    description: How the names of the statuses begin
    default: "Testfile: "
  comment:
    description: "Keep one comment on the pull request up to date; needs `pull-requests: write`"
    default: "false"
  token:
    description: The token for statuses and the comment
    default: ${{ github.token }}
  upload-run:
    description: Upload the recorded run as an artifact
    default: "true"
  artifact-name:
    description: By default `testfile-run`, with the job and leg appended in a matrix, and `testfile-run-merged` for a merge
  artifact-prefix:
    description: A merge takes the artifacts whose names start with this
    default: testfile-run
  retention-days:
    description: How many days the artifact is kept; by default as the repository says
  subject:
    description: What is under test, as NAME@sha256:…, a file, or HEAD; it is recorded, and tests get it as TESTFILE_SUBJECT
  cdevents:
    description: Send CDEvents to this address as the run goes
  s3:
    description: Also push the run to this s3://BUCKET/PREFIX
  binary:
    description: The path of a testfile binary to use, instead of downloading or building one
  node-version:
    description: Has no effect; use actions/setup-node
  matrix:
    description: Filled in by GitHub
    default: ${{ toJSON(matrix) }}
  job-index:
    description: Filled in by GitHub
    default: ${{ strategy.job-index }}
  job-total:
    description: Filled in by GitHub
    default: ${{ strategy.job-total }}

outputs:
  outcome:
    description: "`passed` or `failed`, whatever went wrong"
  run-id:
    description: The id of the recorded run; empty if there is none
  run-dir:
    description: The absolute path of its folder
  predicate:
    description: The absolute path of the run as an unsigned in-toto predicate; the artifact holds it as predicate.json
  artifact-id:
    description: The id of the uploaded artifact
  passed:
    description: How many tests passed
  failed:
    description: How many tests failed or were aborted, tolerated failures included
  skipped:
    description: How many tests were skipped

runs:
  using: node24
  main: scripts/action/main.cjs
  post: scripts/action/post.cjs
