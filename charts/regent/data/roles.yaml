# Written by `UPDATE_DOCS=1 cargo test --test e2e chart_data`, from the roles system:controller:*.
attachdetach-controller:
  reads: {"csidrivers.storage.k8s.io":["get","list","watch"],"csinodes.storage.k8s.io":["get","list","watch"],"nodes":["get","list","watch"],"persistentvolumeclaims":["list","watch"],"persistentvolumes":["list","watch"],"pods":["list","watch"],"volumeattachments.storage.k8s.io":["get","list","watch"]}
certificate-controller:
  reads: {"certificatesigningrequests.certificates.k8s.io":["get","list","watch"]}
clusterrole-aggregation-controller:
  reads: {"clusterroles.rbac.authorization.k8s.io":["get","list","watch"]}
cronjob-controller:
  reads: {"cronjobs.batch":["get","list","watch"],"jobs.batch":["get","list","watch"],"pods":["list","watch"]}
daemon-set-controller:
  reads: {"controllerrevisions.apps":["get","list","watch"],"daemonsets.apps":["get","list","watch"],"nodes":["list","watch"],"pods":["list","watch"]}
deployment-controller:
  reads: {"deployments.apps":["get","list","watch"],"pods":["get","list","watch"],"replicasets.apps":["get","list","watch"]}
device-taint-eviction-controller:
  reads: {"deviceclasses.resource.k8s.io":["get","list","watch"],"devicetaintrules.resource.k8s.io":["get","list","watch"],"pods":["get","list","watch"],"resourceclaims.resource.k8s.io":["get","list","watch"],"resourceslices.resource.k8s.io":["get","list","watch"]}
disruption-controller:
  reads: {"*/scale.*":["get"],"deployments.apps":["get","list","watch"],"poddisruptionbudgets.policy":["get","list","watch"],"replicasets.apps":["get","list","watch"],"replicationcontrollers":["get","list","watch"],"statefulsets.apps":["get","list","watch"]}
endpoint-controller:
  reads: {"endpoints":["get","list","watch"],"pods":["get","list","watch"],"services":["get","list","watch"]}
endpointslice-controller:
  reads: {"endpointslices.discovery.k8s.io":["get","list","watch"],"nodes":["get","list","watch"],"pods":["get","list","watch"],"services":["get","list","watch"]}
endpointslicemirroring-controller:
  reads: {"endpoints":["get","list","watch"],"endpointslices.discovery.k8s.io":["get","list","watch"],"services":["get","list","watch"]}
ephemeral-volume-controller:
  reads: {"persistentvolumeclaims":["get","list","watch"],"pods":["get","list","watch"]}
expand-controller:
  reads: {"persistentvolumeclaims":["get","list","watch"],"persistentvolumes":["get","list","watch"],"services":["get"]}
generic-garbage-collector:
  reads: {"*.*":["get","list","watch"]}
horizontal-pod-autoscaler:
  reads: {"*.custom.metrics.k8s.io":["get","list","watch"],"*.external.metrics.k8s.io":["get","list","watch"],"*/scale.*":["get"],"horizontalpodautoscalers.autoscaling":["get","list","watch"],"pods":["list","watch"],"pods.metrics.k8s.io":["list","watch"]}
job-controller:
  reads: {"jobs.batch":["get","list","watch"],"pods":["list","watch"]}
kube-apiserver-serving-clustertrustbundle-publisher:
  reads: {"clustertrustbundles.certificates.k8s.io":["list","watch"]}
legacy-service-account-token-cleaner:
  reads: {}
namespace-controller:
  reads: {"*.*":["get","list","watch"],"namespaces":["get","list","watch"]}
node-controller:
  reads: {"nodes":["get","list","watch"],"pods":["get","list","watch"]}
persistent-volume-binder:
  reads: {"events":["watch"],"nodes":["list","watch"],"persistentvolumeclaims":["get","list","watch"],"persistentvolumes":["get","list","watch"],"pods":["get","list","watch"],"services":["get"],"storageclasses.storage.k8s.io":["get","list","watch"]}
pod-garbage-collector:
  reads: {"nodes":["get","list","watch"],"pods":["list","watch"]}
podcertificaterequestcleaner:
  reads: {"podcertificaterequests.certificates.k8s.io":["get","list","watch"]}
pv-protection-controller:
  reads: {"persistentvolumes":["get","list","watch"]}
pvc-protection-controller:
  reads: {"persistentvolumeclaims":["get","list","watch"],"pods":["get","list","watch"]}
replicaset-controller:
  reads: {"pods":["list","watch"],"replicasets.apps":["get","list","watch"]}
replication-controller:
  reads: {"pods":["list","watch"],"replicationcontrollers":["get","list","watch"]}
resource-claim-controller:
  reads: {"pods":["get","list","watch"],"resourceclaims.resource.k8s.io":["get","list","watch"]}
resourcequota-controller:
  reads: {"*.*":["list","watch"]}
root-ca-cert-publisher:
  reads: {}
route-controller:
  reads: {"nodes":["list","watch"]}
selinux-warning-controller:
  reads: {"csidrivers.storage.k8s.io":["get","list","watch"],"persistentvolumeclaims":["get","list","watch"],"persistentvolumes":["get","list","watch"],"pods":["get","list","watch"]}
service-account-controller:
  reads: {}
service-cidrs-controller:
  reads: {"ipaddresses.networking.k8s.io":["get","list","watch"],"servicecidrs.networking.k8s.io":["get","list","watch"]}
service-controller:
  reads: {"nodes":["list","watch"],"services":["get","list","watch"]}
statefulset-controller:
  reads: {"controllerrevisions.apps":["get","list","watch"],"persistentvolumeclaims":["get","list","watch"],"pods":["get","list","watch"],"statefulsets.apps":["get","list","watch"]}
storage-version-migrator-controller:
  reads: {"*.*":["list","watch"]}
ttl-after-finished-controller:
  reads: {"jobs.batch":["get","list","watch"]}
ttl-controller:
  reads: {"nodes":["list","watch"]}
validatingadmissionpolicy-status-controller:
  reads: {"validatingadmissionpolicies.admissionregistration.k8s.io":["get","list","watch"],"validatingadmissionpolicies/status.admissionregistration.k8s.io":["get"]}
volumeattributesclass-protection-controller:
  reads: {"persistentvolumeclaims":["get","list","watch"],"persistentvolumes":["get","list","watch"],"volumeattributesclasses.storage.k8s.io":["get","list","watch"]}
