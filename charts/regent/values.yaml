# shadow: only reads, and reports the writes that it would make.
# group:  runs `controllers` under a Lease of its own. Turn the same ones off in kube-controller-manager.
# all:    runs all controllers under kube-controller-manager's Lease. It needs `keys.secretName`.
mode: shadow

# The entries of --controllers: NAME, -NAME and *. A group must have some. Otherwise empty means kubeadm's list.
controllers: []

# The Lease of a group, in kube-system. Empty means the name of the Deployment.
leaseName: ""

# Set this once a replica that needs no Deployment stands by for the same Lease: a static pod, a systemd unit or, in
# the mode `all`, kube-controller-manager. Without one, nobody could replace these pods if all were lost.
externalStandby: false

# How long a standby waits for a silent leader: whole seconds from 2s up. Empty means the lease duration, and
# suits an image from before --takeover-after.
takeoverAfter: 2s

# More flags. Copy those of your kube-controller-manager that tune controllers, such as --terminated-pod-gc-threshold.
extraArgs: []

keys:
  # A Secret in the release's Namespace. Below are the names of its entries; an empty one leaves out its flag.
  secretName: ""
  serviceAccount: sa.key
  rootCA: ca.crt
  clusterSigning:
    certificate: ca.crt
    key: ca.key

# Has no effect in shadow mode.
fence:
  enabled: true
  # Whether to write only while the fence is live.
  required: false
  # A policy that the Lease has already, as from manifests/fence.yaml, is left as it is. `helm template` cannot see
  # that, so turn this off there.
  installPolicy: true

image:
  repository: localhost/regent
  # Empty means the chart's appVersion. A digest wins over a tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
resources:
  requests: {cpu: 100m, memory: 64Mi}
# A shadow gets none.
priorityClassName: system-cluster-critical
nodeSelector: {kubernetes.io/os: linux}
tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
affinity: {}
podLabels: {}
podAnnotations: {}
# For files that extraArgs name.
extraVolumes: []
extraVolumeMounts: []

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}
  # Part of the endpoint. The account of Prometheus must be allowed to get /metrics.
  endpoint:
    interval: 15s
    bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
    # The certificate is self-signed, unless extraArgs has --tls-cert-file.
    tlsConfig: {insecureSkipVerify: true}
prometheusRule:
  enabled: false
  labels: {}
