# A volume as the in-tree plug-in for EBS once made it, and its claim.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: PersistentVolume
    metadata: {name: old, annotations: {pv.kubernetes.io/provisioned-by: kubernetes.io/aws-ebs}}
    spec:
      storageClassName: ebs
      accessModes: [ReadWriteOnce]
      capacity: {storage: 1Gi}
      persistentVolumeReclaimPolicy: Delete
      claimRef: {namespace: default, name: old}
      awsElasticBlockStore: {volumeID: vol-old}
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {namespace: default, name: old}
    spec: {storageClassName: ebs, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
