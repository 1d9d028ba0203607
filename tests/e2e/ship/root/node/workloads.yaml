apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}}
        spec:
          containers: [{name: app, image: "localhost/pause:latest", imagePullPolicy: Never}]
          tolerations: [{operator: Exists, effect: NoExecute, tolerationSeconds: 2}]
  - apiVersion: v1
    kind: Service
    metadata: {name: web}
    spec: {selector: {app: web}, ports: [{port: 80}]}
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: agent}
    spec:
      selector: {matchLabels: {app: agent}}
      template:
        metadata: {labels: {app: agent}}
        spec:
          nodeSelector: {kubernetes.io/hostname: node}
          hostNetwork: true
          containers: [{name: app, image: "localhost/pause:latest", imagePullPolicy: Never}]
  - apiVersion: batch/v1
    kind: Job
    metadata: {name: once}
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: app, image: "localhost/pause:latest", imagePullPolicy: Never, command: [/bin/sleep, "3"]}]
