# What the groups of controller-groups.yaml need of Leases. Kubernetes 1.34's default roles already give this to
# kube-controller-manager's identity in kube-system; another identity, Namespace or set of roles needs it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: regent-controller-groups
  namespace: kube-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [regent-workloads, regent-cleanup]
    verbs: [get, update]
  # A name cannot limit these. The list is also how a leader sees the other groups.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: regent-controller-groups
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: regent-controller-groups
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: system:kube-controller-manager
