apiVersion: tekton.dev/v1
kind: Task
metadata:
  name: testfile
  annotations:
    tekton.dev/pipelines.minVersion: "0.56.0"
    tekton.dev/platforms: linux/amd64,linux/arm64
spec:
  description: >-
    Runs the tests of a Testfile and records the run. Its container services become pods,
    for which the ServiceAccount needs the Role of testfile-rbac.yaml.
  workspaces:
    - name: source
      description: The checkout. Runs are recorded in its .testfile folder.
  params:
    - name: path
      default: .
      description: A Testfile, or a folder that holds one, relative to the workspace.
    - name: image
      default: docker.io/library/node:22
      description: The image that the tests run in. It needs an sh, and nothing of ours.
    - name: runner-image
      default: ghcr.io/testfile-dev/testfile:0.1.0
      description: The image that holds the testfile binary.
    - name: filter
      default: ""
      description: Keep tests by a part of their path, by tag, or by KEY:VALUE of a matrix.
    - name: filter-name
      default: ""
      description: Keep tests whose path contains this text.
    - name: filter-tags
      default: ""
      description: Keep tests that have one of these tags, separated by commas.
    - name: filter-matrix
      default: ""
      description: Keep only the matrix instances with this KEY:VALUE.
    - name: changed
      default: "false"
      description: Keep the tests whose inputs changed in git.
    - name: changed-since
      default: ""
      description: The base for changed.
    - name: shard
      default: ""
      description: Run share I/N of the tests, in a private copy of the checkout.
    - name: timings
      default: ""
      description: A file in the checkout by which shards are balanced.
    - name: fail-fast
      default: "false"
      description: Stop everything at the first failure.
    - name: max-parallel
      default: ""
      description: Run at most this many tests at a time.
    - name: engine
      default: kubernetes
      description: Where containers run; empty means the first engine that answers.
    - name: variants
      type: array
      default: []
      description: What tells this run from its siblings, one KEY=VALUE per item.
    - name: labels
      type: array
      default: []
      description: Labels to search by, one KEY=VALUE per item.
    - name: auto-labels
      default: "true"
      description: Add the labels ci, ci-run and namespace.
    - name: commit
      default: ""
      description: The full commit that is tested. A merge refuses legs of different ones.
    - name: reporter
      default: ""
      description: Write a report, junit or json.
    - name: output
      default: ""
      description: Where the report goes, relative to the workspace.
    - name: doctor
      default: "true"
      description: Check the image first, and stop if it cannot run the tests.
    - name: subject
      default: ""
      description: What is under test, as NAME@sha256:…, a file, or HEAD. Tests get it as TESTFILE_SUBJECT.
    - name: cdevents
      default: ""
      description: Send CDEvents to this address as the run goes.
    - name: s3
      default: ""
      description: Push the run to this s3://BUCKET/PREFIX.
    - name: secret
      default: testfile-env
      description: A Secret whose keys become variables, such as TESTFILE_SECRET_TOKEN. It need not exist.
    - name: kubectl-version
      default: stable
      description: Accepted and unused, since no kubectl is needed.
  results:
    - name: outcome
      description: passed or failed.
    - name: run-id
      description: The recorded run; empty if there is none.
    - name: predicate
      description: The run as an unsigned in-toto predicate, relative to the workspace; empty if there is none.
    - name: summary
      description: A line per test, failures first, cut to fit.
  volumes:
    - name: testfile
      emptyDir: {}
  stepTemplate:
    volumeMounts:
      - name: testfile
        mountPath: /testfile
    # What a `restricted` namespace asks for. The user is that of git-clone, who owns the checkout.
    securityContext:
      runAsNonRoot: true
      runAsUser: 65532
      runAsGroup: 65532
      allowPrivilegeEscalation: false
      capabilities:
        drop: [ALL]
      seccompProfile:
        type: RuntimeDefault
  steps:
    - name: install
      image: $(params.runner-image)
      # These results stand if the next step is killed before it can write its own.
      command: [sh, -ec]
      args:
        - printf failed >"$1"; shift; for result; do printf '' >"$result"; done; cp /usr/local/bin/testfile /testfile/
        - install
        - $(results.outcome.path)
        - $(results.run-id.path)
        - $(results.predicate.path)
        - $(results.summary.path)
    - name: test
      image: $(params.image)
      workingDir: $(workspaces.source.path)
      envFrom:
        - secretRef:
            name: $(params.secret)
            optional: true
      env:
        - name: HOME
          value: /tekton/home
        - name: TEKTON_TASK_RUN
          value: $(context.taskRun.name)
        - name: TEKTON_NAMESPACE
          value: $(context.taskRun.namespace)
        - name: TEKTON_RETRY_COUNT
          value: $(context.task.retry-count)
        - name: TEKTON_PIPELINE_RUN
          valueFrom:
            fieldRef:
              fieldPath: metadata.labels['tekton.dev/pipelineRun']
        - name: TEKTON_PIPELINE_RUN_UID
          valueFrom:
            fieldRef:
              fieldPath: metadata.labels['tekton.dev/pipelineRunUID']
        - name: TEKTON_PIPELINE_TASK
          valueFrom:
            fieldRef:
              fieldPath: metadata.labels['tekton.dev/pipelineTask']
        - name: TEKTON_COMMIT
          value: $(params.commit)
      command: [/testfile/testfile, ci]
      args:
        - --variants
        - $(params.variants[*])
        - --labels
        - $(params.labels[*])
        - --filter=$(params.filter)
        - --filter-name=$(params.filter-name)
        - --filter-tags=$(params.filter-tags)
        - --filter-matrix=$(params.filter-matrix)
        - --changed=$(params.changed)
        - --changed-since=$(params.changed-since)
        - --shard=$(params.shard)
        - --timings=$(params.timings)
        - --fail-fast=$(params.fail-fast)
        - --max-parallel=$(params.max-parallel)
        - --engine=$(params.engine)
        - --auto-labels=$(params.auto-labels)
        - --reporter=$(params.reporter)
        - --output=$(params.output)
        - --doctor=$(params.doctor)
        - --subject=$(params.subject)
        - --cdevents=$(params.cdevents)
        - --s3=$(params.s3)
        - --
        - $(params.path)
