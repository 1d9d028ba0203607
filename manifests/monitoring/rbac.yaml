# An account that may read the metrics and nothing else.
apiVersion: v1
kind: ServiceAccount
metadata: {name: regent-scraper, namespace: kube-system}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: regent-scraper}
rules:
  - {nonResourceURLs: [/metrics, /metrics/slis], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: regent-scraper}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: regent-scraper}
subjects:
  - {kind: ServiceAccount, name: regent-scraper, namespace: kube-system}
