# Starts the Pipeline testfile-ci when {"image": "NAME@sha256:…"} is posted to the Service
# el-testfile, port 8080. Needs Tekton Triggers. Set the repository, the image that the tests
# run in, and the namespace in the last object.
#
# The listener asks for no credentials, so keep it inside the cluster. The event chooses only the
# subject, never the code that runs.
apiVersion: triggers.tekton.dev/v1beta1
kind: EventListener
metadata:
  name: testfile
spec:
  serviceAccountName: testfile-listener
  triggers:
    - name: test-image
      interceptors:
        - ref:
            name: cel
          params:
            - name: filter
              value: body.image.matches('^[A-Za-z0-9][A-Za-z0-9._:/-]*@sha256:[0-9a-f]{64}$')
      bindings:
        - name: subject
          value: $(body.image)
      template:
        ref: testfile
---
apiVersion: triggers.tekton.dev/v1beta1
kind: TriggerTemplate
metadata:
  name: testfile
spec:
  params:
    - name: subject
  resourcetemplates:
    - apiVersion: tekton.dev/v1
      kind: PipelineRun
      metadata:
        generateName: testfile-event-
      spec:
        pipelineRef:
          name: testfile-ci
        params:
          - name: repo-url
            value: https://example.com/shop.git
          - name: image
            value: docker.io/library/node:26
          - name: subject
            value: $(tt.params.subject)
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
apiVersion: v1
kind: ServiceAccount
metadata:
  name: testfile-listener
---
# Both ClusterRoles come with Tekton Triggers.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: testfile-listener
subjects:
  - kind: ServiceAccount
    name: testfile-listener
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tekton-triggers-eventlistener-roles
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: testfile-listener
subjects:
  - kind: ServiceAccount
    name: testfile-listener
    namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tekton-triggers-eventlistener-clusterroles
