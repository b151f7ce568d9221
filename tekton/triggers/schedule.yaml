# Starts the Pipeline testfile-ci every night. Set the schedule, the repository and the image.
apiVersion: v1
kind: ConfigMap
metadata:
  name: testfile-nightly
data:
  run.yaml: |
    apiVersion: tekton.dev/v1
    kind: PipelineRun
    metadata:
      generateName: testfile-nightly-
    spec:
      pipelineRef:
        name: testfile-ci
      params:
        - name: repo-url
          value: https://example.com/shop.git
        - name: image
          value: docker.io/library/node:26
      taskRunTemplate:
        serviceAccountName: testfile
        podTemplate:
          securityContext:
            fsGroup: 65532
      workspaces:
        - name: source
          volumeClaimTemplate:
            spec:
              accessModes: [ReadWriteOnce]
              resources:
                requests:
                  storage: 1Gi
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: testfile-nightly
spec:
  schedule: "17 2 * * *"
  timeZone: Etc/UTC
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        spec:
          serviceAccountName: testfile-nightly
          restartPolicy: Never
          containers:
            - name: start
              image: registry.k8s.io/kubectl:v1.34.0
              args: [create, --filename=/run-template/run.yaml]
              volumeMounts:
                - name: run-template
                  mountPath: /run-template
              securityContext:
                runAsNonRoot: true
                runAsUser: 65532
                allowPrivilegeEscalation: false
                capabilities:
                  drop: [ALL]
                seccompProfile:
                  type: RuntimeDefault
          volumes:
            - name: run-template
              configMap:
                name: testfile-nightly
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: testfile-nightly
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: testfile-nightly
rules:
  - apiGroups: [tekton.dev]
    resources: [pipelineruns]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: testfile-nightly
subjects:
  - kind: ServiceAccount
    name: testfile-nightly
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: testfile-nightly
