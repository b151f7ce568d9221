apiVersion: tekton.dev/v1
kind: Task
metadata:
  name: testfile-verify
  annotations:
    tekton.dev/pipelines.minVersion: "0.56.0"
    tekton.dev/platforms: linux/amd64,linux/arm64
spec:
  description: >-
    The gate of a release: fails unless the bundle is a signed, passing test result
    about the subject, in which the whole suite ran, or else the required tests.
  workspaces:
    - name: source
      description: Holds the bundle.
  params:
    - name: subject
      description: What is to be released, as NAME@sha256:… or a file.
    - name: allow-unrecorded-subject
      default: "false"
      description: If "true", a run that recorded no subject is accepted too.
    - name: bundle
      default: tests.sigstore.json
      description: The signed result, relative to the workspace.
    - name: require
      type: array
      default: []
      description: Tests or groups that must have run and passed, one path per item. Empty means the whole suite ran.
    - name: config
      default: ""
      description: The digest that the Testfile must have had.
    - name: max-age
      default: ""
      description: How long ago the run may have started, such as 24h.
    - name: key-config-map
      default: testfile-public-key
      description: A ConfigMap whose key.pub is the signer's public key.
    - name: runner-image
      default: ghcr.io/testfile-dev/testfile:0.1.0
      description: The image that holds the testfile binary.
  volumes:
    - name: key
      configMap:
        name: $(params.key-config-map)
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
    - name: verify
      image: $(params.runner-image)
      workingDir: $(workspaces.source.path)
      command: [sh, -ec]
      args:
        - |
          bundle=$1 subject=$2 config=$3 age=$4 unrecorded=$5
          shift 5
          test "$unrecorded" = true || unrecorded=
          for path; do shift; set -- "$@" "--require=$path"; done
          exec /usr/local/bin/testfile verify --key=/key/key.pub --subject="$subject" \
            ${config:+"--config=$config"} ${age:+"--max-age=$age"} \
            ${unrecorded:+--allow-unrecorded-subject} "$@" -- "$bundle"
        - verify
        - $(params.bundle)
        - $(params.subject)
        - $(params.config)
        - $(params.max-age)
        - $(params.allow-unrecorded-subject)
        - $(params.require[*])
