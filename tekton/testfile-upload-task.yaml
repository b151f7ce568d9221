apiVersion: tekton.dev/v1
kind: Task
metadata:
  name: testfile-upload
  annotations:
    tekton.dev/pipelines.minVersion: "0.56.0"
    tekton.dev/platforms: linux/amd64,linux/arm64
spec:
  description: >-
    Pushes the runs that this PipelineRun has recorded to S3, or runs a script of yours.
    It belongs in `finally`, so that it also follows a failure.
  workspaces:
    - name: source
      description: The checkout. Runs are recorded in its .testfile folder.
  params:
    - name: path
      default: .
      description: A Testfile, or a folder that holds one, relative to the workspace.
    - name: s3
      default: ""
      description: Push to this s3://BUCKET/PREFIX.
    - name: script
      default: ""
      description: Shell code to run instead, with testfile on the PATH.
    - name: image
      default: docker.io/library/node:22
      description: The image to work in. It needs an sh.
    - name: runner-image
      default: ghcr.io/testfile-dev/testfile:0.1.0
      description: The image that holds the testfile binary.
    - name: secret
      default: testfile-s3
      description: A Secret whose keys become variables, such as AWS_ACCESS_KEY_ID. It need not exist.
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
      command: [cp, /usr/local/bin/testfile, /testfile/]
    - name: upload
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
      command: [sh, -ec]
      args:
        - |
          PATH=/testfile:$PATH
          [ -z "$1" ] || exec sh -ec "$1"
          exec testfile ci upload --s3="$2" -- "$3"
        - upload
        - $(params.script)
        - $(params.s3)
        - $(params.path)
