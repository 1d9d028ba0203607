# What a first swap once broke, or what a shadow once reported in vain.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: full}}
  - {apiVersion: v1, kind: ResourceQuota, metadata: {namespace: full, name: none}, spec: {hard: {pods: "0"}}}
  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata: {namespace: full, name: refused}
    spec:
      selector: {matchLabels: {app: refused}}
      template: {metadata: {labels: {app: refused}}, spec: {containers: [{name: app, image: localhost/pause}]}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: doomed}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {namespace: doomed, name: held, finalizers: [example.com/hold]}}
  - apiVersion: v1
    kind: ConfigMap
    metadata:
      namespace: default
      name: leftover
      ownerReferences: [{apiVersion: apps/v1beta2, kind: Deployment, name: old, uid: gone}]
  - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: ebs}, provisioner: kubernetes.io/aws-ebs, allowVolumeExpansion: true}
