# Once installed, keep the policy and its binding. If the last pair that takes a Lease is broken up, a new one
# protects nothing until the API server restarts. To turn the fence off, delete the roles instead.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "regent-fence.kube-system.kube-controller-manager"
spec:
  # With Fail here and Deny in the binding, a missing Lease would refuse every write in the cluster.
  failurePolicy: Ignore
  paramKind:
    apiVersion: coordination.k8s.io/v1
    kind: Lease
  matchConstraints:
    resourceRules:
      - apiGroups: ["*"]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: ["*/*"]
    # The controllers neither renew Leases nor bind pods, so the server is spared the policy for those.
    excludeResourceRules:
      - apiGroups: [coordination.k8s.io]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [leases]
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: [CREATE]
        resources: [pods/binding]
  # The whole test is here, because the server copies the object for each stage of a policy that it reaches.
  # A server whose copy of the Lease is older than the term cannot judge it, and must not refuse it.
  matchConditions:
    - name: stamped-with-a-past-term
      expression: >-
        has(request.userInfo.extra) && 'regent-lease' in request.userInfo.extra &&
        request.userInfo.extra['regent-lease'] == ["kube-system/kube-controller-manager"] &&
        !(has(params.spec.holderIdentity) &&
        params.spec.holderIdentity == request.userInfo.extra['regent-holder'][0]) &&
        int(params.metadata.resourceVersion) >= int(request.userInfo.extra['regent-term'][0])
  validations:
    - expression: "false"
      reason: Forbidden
      message: "the term of this write is over: the Lease has been released or has passed to another holder"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "regent-fence.kube-system.kube-controller-manager"
spec:
  policyName: "regent-fence.kube-system.kube-controller-manager"
  validationActions: [Deny]
  paramRef:
    namespace: "kube-system"
    name: "kube-controller-manager"
    parameterNotFoundAction: Allow
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "regent-fence.kube-system.kube-controller-manager"
rules:
  - verbs: [impersonate]
    apiGroups: ["authentication.k8s.io"]
    resources: [userextras/regent-lease]
    resourceNames:
      - "kube-system/kube-controller-manager"
  - verbs: [impersonate]
    apiGroups: ["authentication.k8s.io"]
    resources: [userextras/regent-holder]
  - verbs: [impersonate]
    apiGroups: ["authentication.k8s.io"]
    resources: [userextras/regent-term]
  - verbs: [impersonate]
    apiGroups: [""]
    resources: [users]
    resourceNames:
      - "system:kube-controller-manager"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "regent-fence.kube-system.kube-controller-manager"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "regent-fence.kube-system.kube-controller-manager"
subjects:
  - kind: User
    name: "system:kube-controller-manager"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "regent-fence.kube-system.kube-controller-manager"
  namespace: "kube-system"
rules:
  - verbs: [impersonate]
    apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames:
      - "attachdetach-controller"
      - "bootstrap-signer"
      - "certificate-controller"
      - "clusterrole-aggregation-controller"
      - "cronjob-controller"
      - "daemon-set-controller"
      - "deployment-controller"
      - "device-taint-eviction-controller"
      - "disruption-controller"
      - "endpoint-controller"
      - "endpointslice-controller"
      - "endpointslicemirroring-controller"
      - "ephemeral-volume-controller"
      - "expand-controller"
      - "generic-garbage-collector"
      - "horizontal-pod-autoscaler"
      - "job-controller"
      - "kube-apiserver-serving-clustertrustbundle-publisher"
      - "legacy-service-account-token-cleaner"
      - "namespace-controller"
      - "node-controller"
      - "persistent-volume-binder"
      - "pod-garbage-collector"
      - "podcertificaterequestcleaner"
      - "pv-protection-controller"
      - "pvc-protection-controller"
      - "replicaset-controller"
      - "replication-controller"
      - "resource-claim-controller"
      - "resourcequota-controller"
      - "root-ca-cert-publisher"
      - "selinux-warning-controller"
      - "service-account-controller"
      - "service-cidrs-controller"
      - "statefulset-controller"
      - "storage-version-migrator-controller"
      - "token-cleaner"
      - "ttl-after-finished-controller"
      - "ttl-controller"
      - "validatingadmissionpolicy-status-controller"
      - "volumeattributesclass-protection-controller"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "regent-fence.kube-system.kube-controller-manager"
  namespace: "kube-system"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "regent-fence.kube-system.kube-controller-manager"
subjects:
  - kind: User
    name: "system:kube-controller-manager"
