apiVersion: tekton.dev/v1
kind: Task
metadata:
  name: testfile-merge
  annotations:
    tekton.dev/pipelines.minVersion: "0.56.0"
    tekton.dev/platforms: linux/amd64,linux/arm64
spec:
  description: >-
    Merges the runs that this PipelineRun has recorded, and fails unless all of them are there
    and passed. It belongs in `finally`, so that it also follows a failure.
  workspaces:
    - name: source
      description: The checkout. Runs are recorded in its .testfile folder.
  params:
    - name: path
      default: .
      description: A Testfile, or a folder that holds one, relative to the workspace.
    - name: runner-image
      default: ghcr.io/testfile-dev/testfile:0.1.0
      description: The image that holds the testfile binary.
    - name: expect
      default: ""
      description: The legs that must be there, as a number or as KEY=A,B. Shards are counted without it.
    - name: labels
      type: array
      default: []
      description: Labels to search by, one KEY=VALUE per item.
    - name: auto-labels
      default: "true"
      description: Add the labels ci, ci-run and namespace.
    - name: reporter
      default: ""
      description: Write a report, junit or json.
    - name: output
      default: ""
      description: Where the report goes, relative to the workspace.
    - name: s3
      default: ""
      description: Push the merged run to this s3://BUCKET/PREFIX.
    - name: secret
      default: testfile-s3
      description: A Secret whose keys become variables, such as AWS_ACCESS_KEY_ID. It need not exist.
  results:
    - name: outcome
      description: passed or failed.
    - name: run-id
      description: The recorded run; empty if there is none.
    - name: predicate
      description: The run as an unsigned in-toto predicate, relative to the workspace; empty if there is none.
    - name: summary
      description: A line per test, failures first, cut to fit.
  stepTemplate:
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
    - name: merge
      image: $(params.runner-image)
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
      command: [/usr/local/bin/testfile, ci, merge]
      args:
        - --labels
        - $(params.labels[*])
        - --expect=$(params.expect)
        - --auto-labels=$(params.auto-labels)
        - --reporter=$(params.reporter)
        - --output=$(params.output)
        - --s3=$(params.s3)
        - --
        - $(params.path)
