# A new node, with a pod that needs an in-tree disk of each sort, and a claim for another. No kubelet serves them.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: NAME, annotations: {volumes.kubernetes.io/controller-managed-attach-detach: "true"}}
    spec: {unschedulable: true}
  - apiVersion: v1
    kind: Pod
    metadata: {namespace: default, name: NAME}
    spec:
      nodeName: NAME
      tolerations: [{operator: Exists}]
      containers: [{name: app, image: localhost/pause}]
      volumes:
        - {name: ebs, awsElasticBlockStore: {volumeID: vol-NAME}}
        - {name: lun, iscsi: {targetPortal: "127.0.0.1:3260", iqn: "iqn.2001-04.com.example:NAME", lun: 1}}
        - {name: fibre, fc: {wwids: [NAME]}}
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {namespace: default, name: NAME}
    spec: {storageClassName: ebs, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
