apiVersion: tekton.dev/v1
kind: Pipeline
metadata:
  name: testfile-sharded
spec:
  description: >-
    Clones a repository, runs its Testfile in shards, merges them into one run and pushes that
    to S3. It fails if a shard failed or is missing.
  workspaces:
    - name: source
  params:
    - name: repo-url
      description: The repository to clone.
    - name: revision
      default: ""
      description: A branch, tag or commit; empty means the default branch.
    - name: image
      default: docker.io/library/node:22
      description: The image that the tests run in.
    - name: runner-image
      default: ghcr.io/testfile-dev/testfile:0.1.0
      description: The image that holds the testfile binary.
    - name: subject
      default: ""
      description: What is under test, as NAME@sha256:…. Tests get it as TESTFILE_SUBJECT.
    - name: cdevents
      default: ""
      description: Send CDEvents to this address.
    - name: shards
      type: array
      default: ["1/4", "2/4", "3/4", "4/4"]
      description: One item per shard.
    - name: timings
      default: ""
      description: A file in the checkout by which the shards are balanced.
    - name: s3
      default: ""
      description: Push the merged run to this s3://BUCKET/PREFIX.
  results:
    - name: outcome
      value: $(finally.merge.results.outcome)
    - name: run-id
      value: $(finally.merge.results.run-id)
  tasks:
    - name: fetch
      taskRef:
        name: git-clone
      workspaces:
        - name: output
          workspace: source
      params:
        - name: url
          value: $(params.repo-url)
        - name: revision
          value: $(params.revision)
    - name: test
      taskRef:
        name: testfile
      runAfter: [fetch]
      matrix:
        params:
          - name: shard
            value: $(params.shards[*])
      workspaces:
        - name: source
          workspace: source
      params:
        - name: image
          value: $(params.image)
        - name: runner-image
          value: $(params.runner-image)
        - name: subject
          value: $(params.subject)
        - name: cdevents
          value: $(params.cdevents)
        - name: commit
          value: $(tasks.fetch.results.commit)
        - name: labels
          value: ["sha=$(tasks.fetch.results.commit)"]
        - name: timings
          value: $(params.timings)
  # A task after `test` would be skipped when a shard fails. Those in `finally` run side by side,
  # so the merge does the push itself.
  finally:
    - name: merge
      taskRef:
        name: testfile-merge
      workspaces:
        - name: source
          workspace: source
      params:
        - name: runner-image
          value: $(params.runner-image)
        - name: reporter
          value: junit
        - name: output
          value: junit.xml
        - name: s3
          value: $(params.s3)
