# Written by `UPDATE_DOCS=1 cargo test --lib chart_data`, from the registry of controllers.
bootstrap-signer-controller:
  built: true
  byDefault: false
  alias: "bootstrapsigner"
  account: "bootstrap-signer"
  watches: ["configmaps","secrets"]
certificatesigningrequest-approving-controller:
  built: true
  byDefault: true
  alias: "csrapproving"
  account: "certificate-controller"
  watches: ["certificatesigningrequests.certificates.k8s.io"]
certificatesigningrequest-cleaner-controller:
  built: true
  byDefault: true
  alias: "csrcleaner"
  account: "certificate-controller"
  watches: ["certificatesigningrequests.certificates.k8s.io"]
certificatesigningrequest-signing-controller:
  built: true
  byDefault: true
  alias: "csrsigning"
  account: "certificate-controller"
  watches: ["certificatesigningrequests.certificates.k8s.io"]
  needs: ["clusterSigning"]
cloud-node-lifecycle-controller:
  built: false
  byDefault: false
  alias: "cloud-node-lifecycle"
clusterrole-aggregation-controller:
  built: true
  byDefault: true
  alias: "clusterrole-aggregation"
  account: "clusterrole-aggregation-controller"
  watches: ["clusterroles.rbac.authorization.k8s.io"]
cronjob-controller:
  built: true
  byDefault: true
  alias: "cronjob"
  account: "cronjob-controller"
  watches: ["cronjobs.batch","jobs.batch","limitranges","namespaces","resourcequotas","serviceaccounts"]
daemonset-controller:
  built: true
  byDefault: true
  alias: "daemonset"
  account: "daemon-set-controller"
  watches: ["controllerrevisions.apps","daemonsets.apps","limitranges","namespaces","nodes","pods","resourcequotas","serviceaccounts"]
deployment-controller:
  built: true
  byDefault: true
  alias: "deployment"
  account: "deployment-controller"
  watches: ["deployments.apps","limitranges","namespaces","pods","replicasets.apps","resourcequotas","serviceaccounts"]
device-taint-eviction-controller:
  built: true
  byDefault: true
  account: "device-taint-eviction-controller"
  watches: ["devicetaintrules.resource.k8s.io","pods","resourceclaims.resource.k8s.io","resourceslices.resource.k8s.io"]
disruption-controller:
  built: true
  byDefault: true
  alias: "disruption"
  account: "disruption-controller"
  watches: ["apiservices.apiregistration.k8s.io","customresourcedefinitions.apiextensions.k8s.io","deployments.apps","poddisruptionbudgets.policy","pods","replicasets.apps","replicationcontrollers","statefulsets.apps"]
endpoints-controller:
  built: true
  byDefault: true
  alias: "endpoint"
  account: "endpoint-controller"
  watches: ["endpoints","pods","services"]
endpointslice-controller:
  built: true
  byDefault: true
  alias: "endpointslice"
  account: "endpointslice-controller"
  watches: ["endpointslices.discovery.k8s.io","nodes","pods","services"]
endpointslice-mirroring-controller:
  built: true
  byDefault: true
  alias: "endpointslicemirroring"
  account: "endpointslicemirroring-controller"
  watches: ["endpoints","endpointslices.discovery.k8s.io","services"]
ephemeral-volume-controller:
  built: true
  byDefault: true
  alias: "ephemeral-volume"
  account: "ephemeral-volume-controller"
  watches: ["limitranges","namespaces","persistentvolumeclaims","pods","resourcequotas","serviceaccounts"]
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
  watches: ["jobs.batch","limitranges","namespaces","pods","resourcequotas","serviceaccounts"]
kube-apiserver-serving-clustertrustbundle-publisher-controller:
  built: true
  byDefault: true
  account: "kube-apiserver-serving-clustertrustbundle-publisher"
  watches: ["clustertrustbundles.certificates.k8s.io"]
legacy-serviceaccount-token-cleaner-controller:
  built: true
  byDefault: true
  alias: "legacy-service-account-token-cleaner"
  account: "legacy-service-account-token-cleaner"
  watches: ["pods","secrets","serviceaccounts"]
namespace-controller:
  built: true
  byDefault: true
  alias: "namespace"
  account: "namespace-controller"
  watches: ["apiservices.apiregistration.k8s.io","customresourcedefinitions.apiextensions.k8s.io","namespaces"]
node-ipam-controller:
  built: true
  byDefault: true
  alias: "nodeipam"
  account: "node-controller"
  watches: ["nodes"]
node-lifecycle-controller:
  built: true
  byDefault: true
  alias: "nodelifecycle"
  account: "node-controller"
  watches: ["leases.coordination.k8s.io","nodes","pods"]
node-route-controller:
  built: false
  byDefault: false
  alias: "route"
persistentvolume-attach-detach-controller:
  built: true
  byDefault: true
  alias: "attachdetach"
  account: "attachdetach-controller"
  watches: ["csidrivers.storage.k8s.io","csinodes.storage.k8s.io","nodes","persistentvolumeclaims","persistentvolumes","pods","volumeattachments.storage.k8s.io"]
persistentvolume-binder-controller:
  built: true
  byDefault: true
  alias: "persistentvolume-binder"
  account: "persistent-volume-binder"
  watches: ["persistentvolumeclaims","persistentvolumes","storageclasses.storage.k8s.io"]
persistentvolume-expander-controller:
  built: true
  byDefault: true
  alias: "persistentvolume-expander"
  account: "expand-controller"
  watches: ["persistentvolumeclaims","persistentvolumes"]
persistentvolume-protection-controller:
  built: true
  byDefault: true
  alias: "pv-protection"
  account: "pv-protection-controller"
  watches: ["persistentvolumes"]
persistentvolumeclaim-protection-controller:
  built: true
  byDefault: true
  alias: "pvc-protection"
  account: "pvc-protection-controller"
  watches: ["persistentvolumeclaims","pods"]
pod-garbage-collector-controller:
  built: true
  byDefault: true
  alias: "podgc"
  account: "pod-garbage-collector"
  watches: ["namespaces","nodes","pods"]
podcertificaterequest-cleaner-controller:
  built: true
  byDefault: true
  account: "podcertificaterequestcleaner"
  watches: ["podcertificaterequests.certificates.k8s.io"]
podgroup-protection-controller:
  built: false
  byDefault: false
replicaset-controller:
  built: true
  byDefault: true
  alias: "replicaset"
  account: "replicaset-controller"
  watches: ["limitranges","namespaces","pods","replicasets.apps","resourcequotas","serviceaccounts"]
replicationcontroller-controller:
  built: true
  byDefault: true
  alias: "replicationcontroller"
  account: "replication-controller"
  watches: ["limitranges","namespaces","pods","replicationcontrollers","resourcequotas","serviceaccounts"]
resourceclaim-controller:
  built: true
  byDefault: true
  alias: "resource-claim-controller"
  account: "resource-claim-controller"
  watches: ["limitranges","namespaces","pods","resourceclaims.resource.k8s.io","resourceclaimtemplates.resource.k8s.io","resourcequotas","serviceaccounts"]
resourcepoolstatusrequest-controller:
  built: false
  byDefault: false
resourcequota-controller:
  built: true
  byDefault: true
  alias: "resourcequota"
  account: "resourcequota-controller"
  watches: ["*.*","apiservices.apiregistration.k8s.io","customresourcedefinitions.apiextensions.k8s.io","deviceclasses.resource.k8s.io","persistentvolumeclaims","pods","resourceclaims.resource.k8s.io","resourcequotas","services"]
root-ca-certificate-publisher-controller:
  built: true
  byDefault: true
  alias: "root-ca-cert-publisher"
  account: "root-ca-cert-publisher"
  watches: ["configmaps","namespaces"]
selinux-warning-controller:
  built: true
  byDefault: false
  account: "selinux-warning-controller"
  watches: ["csidrivers.storage.k8s.io","persistentvolumeclaims","persistentvolumes","pods"]
service-cidr-controller:
  built: true
  byDefault: true
  account: "service-cidrs-controller"
  watches: ["ipaddresses.networking.k8s.io","servicecidrs.networking.k8s.io"]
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
  watches: ["controllerrevisions.apps","limitranges","namespaces","persistentvolumeclaims","pods","resourcequotas","serviceaccounts","statefulsets.apps"]
storage-version-migrator-controller:
  built: true
  byDefault: true
  alias: "svm"
  account: "storage-version-migrator-controller"
  watches: ["apiservices.apiregistration.k8s.io","customresourcedefinitions.apiextensions.k8s.io","storageversionmigrations.storagemigration.k8s.io"]
storageversion-garbage-collector-controller:
  built: false
  byDefault: false
  alias: "storage-version-gc"
taint-eviction-controller:
  built: true
  byDefault: true
  account: "node-controller"
  watches: ["nodes","pods"]
token-cleaner-controller:
  built: true
  byDefault: false
  alias: "tokencleaner"
  account: "token-cleaner"
  watches: ["secrets"]
ttl-after-finished-controller:
  built: true
  byDefault: true
  alias: "ttl-after-finished"
  account: "ttl-after-finished-controller"
  watches: ["jobs.batch"]
ttl-controller:
  built: true
  byDefault: true
  alias: "ttl"
  account: "ttl-controller"
  watches: ["nodes"]
validatingadmissionpolicy-status-controller:
  built: true
  byDefault: true
  account: "validatingadmissionpolicy-status-controller"
  watches: ["validatingadmissionpolicies.admissionregistration.k8s.io"]
volumeattributesclass-protection-controller:
  built: true
  byDefault: true
  account: "volumeattributesclass-protection-controller"
  watches: ["persistentvolumeclaims","persistentvolumes","volumeattributesclasses.storage.k8s.io"]
