apiVersion: tekton.dev/v1
kind: Pipeline
metadata:
  name: testfile-ci
spec:
  description: >-
    Clones a repository and runs its Testfile.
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
  results:
    - name: outcome
      value: $(tasks.test.results.outcome)
    - name: run-id
      value: $(tasks.test.results.run-id)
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
        - name: reporter
          value: junit
        - name: output
          value: junit.xml
