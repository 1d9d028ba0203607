# Written by `UPDATE_DOCS=1 cargo test --test e2e chart_data`, from `regent fence manifest`.
# Once installed, keep the policy and its binding. If the last pair that takes a Lease is broken up, a new one
# protects nothing until the API server restarts. To turn the fence off, delete the roles instead.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "regent-fence.kube-system.the-lease"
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
        request.userInfo.extra['regent-lease'] == ["kube-system/the-lease"] &&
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
  name: "regent-fence.kube-system.the-lease"
spec:
  policyName: "regent-fence.kube-system.the-lease"
  validationActions: [Deny]
  paramRef:
    namespace: "kube-system"
    name: "the-lease"
    parameterNotFoundAction: Allow
