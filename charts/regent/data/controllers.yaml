# Written by `UPDATE_DOCS=1 cargo test --lib chart_data`, from the registry of controllers.
bootstrap-signer-controller:
  built: false
  byDefault: false
  alias: "bootstrapsigner"
certificatesigningrequest-approving-controller:
  built: false
  byDefault: true
  alias: "csrapproving"
certificatesigningrequest-cleaner-controller:
  built: false
  byDefault: true
  alias: "csrcleaner"
certificatesigningrequest-signing-controller:
  built: false
  byDefault: true
  alias: "csrsigning"
cloud-node-lifecycle-controller:
  built: false
  byDefault: false
  alias: "cloud-node-lifecycle"
clusterrole-aggregation-controller:
  built: false
  byDefault: true
  alias: "clusterrole-aggregation"
cronjob-controller:
  built: true
  byDefault: true
  alias: "cronjob"
  account: "cronjob-controller"
  watches: ["cronjobs.batch","jobs.batch"]
daemonset-controller:
  built: true
  byDefault: true
  alias: "daemonset"
  account: "daemon-set-controller"
  watches: ["controllerrevisions.apps","daemonsets.apps","nodes","pods"]
deployment-controller:
  built: true
  byDefault: true
  alias: "deployment"
  account: "deployment-controller"
  watches: ["deployments.apps","pods","replicasets.apps"]
device-taint-eviction-controller:
  built: false
  byDefault: false
disruption-controller:
  built: true
  byDefault: true
  alias: "disruption"
  account: "disruption-controller"
  watches: ["apiservices.apiregistration.k8s.io","customresourcedefinitions.apiextensions.k8s.io","deployments.apps","poddisruptionbudgets.policy","pods","replicasets.apps","replicationcontrollers","statefulsets.apps"]
endpoints-controller:
  built: false
  byDefault: true
  alias: "endpoint"
endpointslice-controller:
  built: false
  byDefault: true
  alias: "endpointslice"
endpointslice-mirroring-controller:
  built: false
  byDefault: true
  alias: "endpointslicemirroring"
ephemeral-volume-controller:
  built: false
  byDefault: true
  alias: "ephemeral-volume"
garbage-collector-controller:
  built: true
  byDefault: true
  alias: "garbagecollector"
  account: "generic-garbage-collector"
  watches: ["*.*","apiservices.apiregistration.k8s.io","customresourcedefinitions.apiextensions.k8s.io"]
horizontal-pod-autoscaler-controller:
  built: true
  byDefault: true
  alias: "horizontalpodautoscaling"
  account: "horizontal-pod-autoscaler"
  watches: ["apiservices.apiregistration.k8s.io","customresourcedefinitions.apiextensions.k8s.io","horizontalpodautoscalers.autoscaling","pods"]
job-controller:
  built: true
  byDefault: true
  alias: "job"
  account: "job-controller"
  watches: ["jobs.batch","pods"]
kube-apiserver-serving-clustertrustbundle-publisher-controller:
  built: false
  byDefault: false
legacy-serviceaccount-token-cleaner-controller:
  built: false
  byDefault: true
  alias: "legacy-service-account-token-cleaner"
namespace-controller:
  built: true
  byDefault: true
  alias: "namespace"
  account: "namespace-controller"
  watches: ["apiservices.apiregistration.k8s.io","customresourcedefinitions.apiextensions.k8s.io","namespaces"]
node-ipam-controller:
  built: false
  byDefault: true
  alias: "nodeipam"
node-lifecycle-controller:
  built: false
  byDefault: true
  alias: "nodelifecycle"
node-route-controller:
  built: false
  byDefault: false
  alias: "route"
persistentvolume-attach-detach-controller:
  built: false
  byDefault: true
  alias: "attachdetach"
persistentvolume-binder-controller:
  built: false
  byDefault: true
  alias: "persistentvolume-binder"
persistentvolume-expander-controller:
  built: false
  byDefault: true
  alias: "persistentvolume-expander"
persistentvolume-protection-controller:
  built: false
  byDefault: true
  alias: "pv-protection"
persistentvolumeclaim-protection-controller:
  built: false
  byDefault: true
  alias: "pvc-protection"
pod-garbage-collector-controller:
  built: true
  byDefault: true
  alias: "podgc"
  account: "pod-garbage-collector"
  watches: ["nodes","pods"]
podcertificaterequest-cleaner-controller:
  built: false
  byDefault: false
replicaset-controller:
  built: true
  byDefault: true
  alias: "replicaset"
  account: "replicaset-controller"
  watches: ["pods","replicasets.apps"]
replicationcontroller-controller:
  built: true
  byDefault: true
  alias: "replicationcontroller"
  account: "replication-controller"
  watches: ["pods","replicationcontrollers"]
resourceclaim-controller:
  built: false
  byDefault: true
  alias: "resource-claim-controller"
resourcequota-controller:
  built: false
  byDefault: true
  alias: "resourcequota"
root-ca-certificate-publisher-controller:
  built: true
  byDefault: true
  alias: "root-ca-cert-publisher"
  account: "root-ca-cert-publisher"
  watches: ["configmaps","namespaces"]
selinux-warning-controller:
  built: false
  byDefault: false
service-cidr-controller:
  built: false
  byDefault: true
service-lb-controller:
  built: false
  byDefault: false
  alias: "service"
serviceaccount-controller:
  built: true
  byDefault: true
  alias: "serviceaccount"
  account: "service-account-controller"
  watches: ["namespaces","serviceaccounts"]
serviceaccount-token-controller:
  built: true
  byDefault: true
  alias: "serviceaccount-token"
  watches: ["secrets","serviceaccounts"]
  needs: ["serviceAccount"]
statefulset-controller:
  built: true
  byDefault: true
  alias: "statefulset"
  account: "statefulset-controller"
  watches: ["controllerrevisions.apps","persistentvolumeclaims","pods","statefulsets.apps"]
storage-version-migrator-controller:
  built: false
  byDefault: false
storageversion-garbage-collector-controller:
  built: false
  byDefault: false
  alias: "storage-version-gc"
taint-eviction-controller:
  built: false
  byDefault: true
token-cleaner-controller:
  built: false
  byDefault: false
  alias: "tokencleaner"
ttl-after-finished-controller:
  built: true
  byDefault: true
  alias: "ttl-after-finished"
  account: "ttl-after-finished-controller"
  watches: ["jobs.batch"]
ttl-controller:
  built: false
  byDefault: true
  alias: "ttl"
validatingadmissionpolicy-status-controller:
  built: false
  byDefault: true
volumeattributesclass-protection-controller:
  built: false
  byDefault: true
