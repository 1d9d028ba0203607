# Three controller managers under one service, each with its own Lease, port and PID.
# Apply controller-groups-rbac.yaml first. To move a controller, edit both lists and reload.
x-manager: &manager
  env:
    COMMON_FLAGS: >-
      --kubeconfig=/etc/kubernetes/controller-manager.conf
      --authentication-kubeconfig=/etc/kubernetes/controller-manager.conf
      --authorization-kubeconfig=/etc/kubernetes/controller-manager.conf
      --client-ca-file=/etc/kubernetes/pki/ca.crt
      --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt
      --root-ca-file=/etc/kubernetes/pki/ca.crt
      --service-account-private-key-file=/etc/kubernetes/pki/sa.key
      --cluster-signing-cert-file=/etc/kubernetes/pki/ca.crt
      --cluster-signing-key-file=/etc/kubernetes/pki/ca.key
      --use-service-account-credentials
      --bind-address=127.0.0.1
  restartDelay: 1s
  # Longer than --controller-shutdown-timeout, so that a leader can release its Lease.
  stop: {grace: 15s}

processes:
  - <<: *manager
    name: workloads
    command:
      - regent
      - $COMMON_FLAGS
      - --controllers=deployment,replicaset
      - --leader-elect-resource-name=regent-workloads
      - --takeover-after=2s
      - --secure-port=10261
    probe: {http: "https://127.0.0.1:10261/healthz", tls: {insecureSkipVerify: true}}

  - <<: *manager
    name: cleanup
    command:
      - regent
      - $COMMON_FLAGS
      - --controllers=garbagecollector,namespace
      - --leader-elect-resource-name=regent-cleanup
      - --takeover-after=2s
      - --secure-port=10262
    probe: {http: "https://127.0.0.1:10262/healthz", tls: {insecureSkipVerify: true}}

  # Everything else stays with kube-controller-manager, under its usual Lease.
  - <<: *manager
    name: stock
    command:
      - kube-controller-manager
      - $COMMON_FLAGS
      - --controllers=*,bootstrapsigner,tokencleaner,-deployment,-replicaset,-garbagecollector,-namespace
      - --secure-port=10257
    probe: {http: "https://127.0.0.1:10257/healthz", tls: {insecureSkipVerify: true}}
