apiVersion: tekton.dev/v1
kind: Task
metadata:
  name: testfile-attest
  annotations:
    tekton.dev/pipelines.minVersion: "0.56.0"
    tekton.dev/platforms: linux/amd64,linux/arm64
spec:
  description: >-
    Signs a recorded run as an in-toto test result, whether it passed or not.
    It runs nothing of the project, so no test shares a pod with the key.
  workspaces:
    - name: source
      description: The checkout. Runs are recorded in its .testfile folder.
  params:
    - name: run-id
      description: The run, from the result of the Task testfile or testfile-merge.
    - name: subject
      description: What was tested, as NAME@sha256:… or a file.
    - name: allow-unrecorded-subject
      default: "false"
      description: If "true", a run that recorded no subject is attested too.
    - name: path
      default: .
      description: A Testfile, or a folder that holds one, relative to the workspace.
    - name: bundle
      default: tests.sigstore.json
      description: Where the signed result goes, relative to the workspace.
    - name: key-secret
      default: testfile-signing-key
      description: A Secret whose key.pem is the private P-256 key.
    - name: runner-image
      default: ghcr.io/testfile-dev/testfile:0.1.0
      description: The image that holds the testfile binary.
  volumes:
    - name: key
      secret:
        secretName: $(params.key-secret)
  stepTemplate:
    volumeMounts:
      - name: key
        mountPath: /key
        readOnly: true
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
    - name: attest
      image: $(params.runner-image)
      workingDir: $(workspaces.source.path)
      command: [sh, -ec]
      args:
        - |
          subject=$1 bundle=$2 unrecorded=$3
          shift 3
          test "$unrecorded" = true || unrecorded=
          exec /usr/local/bin/testfile attest --key=/key/key.pem --subject="$subject" \
            --output="$bundle" ${unrecorded:+--allow-unrecorded-subject} -- "$@"
        - attest
        - $(params.subject)
        - $(params.bundle)
        - $(params.allow-unrecorded-subject)
        - $(params.run-id)
        - $(params.path)
