# Restarts this member of etcd when it stops answering. Copy it into /etc/regent/host.yaml.d.
monitors:
  - unit: etcd.service
    probe:
      # From etcd 3.5 the query keeps a lost quorum and a full database, which no restart cures, from counting.
      http: "https://${NODE_IP}:2379/health?serializable=true&exclude=NOSPACE"
      tls:
        ca: /etc/kubernetes/pki/etcd/ca.crt
        cert: /etc/kubernetes/pki/etcd/healthcheck-client.crt
        key: /etc/kubernetes/pki/etcd/healthcheck-client.key
      period: 10s
      timeout: 15s
      failures: 8
      warmUp: 10m
    # It writes its stacks to the journal, and exits.
    repair: {signal: SIGABRT, signalWait: 5s, budget: 3}
