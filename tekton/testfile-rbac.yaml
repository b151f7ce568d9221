# What a run needs in order to start services, test bodies and workers as pods. Apply it in the
# pipeline's namespace, and run the pipeline as the ServiceAccount `testfile`, as workers do.
# A Testfile without containers needs none of it.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: testfile
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: testfile-services
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # Over a websocket these need `get`, and from Kubernetes 1.35 `create` as well.
  - apiGroups: [""]
    resources: [pods/exec, pods/portforward]
    verbs: [get, create]
  # `list` is for `testfile clean`.
  - apiGroups: [""]
    resources: [services]
    verbs: [create, list, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete]
  # Only for `start --workers`.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, list, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: testfile-services
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: testfile-services
subjects:
  # Without a namespace, it is the one of this binding.
  - kind: ServiceAccount
    name: testfile
