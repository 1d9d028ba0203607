# Restarts containerd when it stops answering. Copy it into /etc/regent/host.yaml.d.
monitors:
  - unit: containerd.service
    probe:
      exec: [ctr, --address=/run/containerd/containerd.sock, namespaces, list]
      period: 10s
      timeout: 30s
      failures: 3
      warmUp: 5m
    # It writes its stacks to the journal, and goes on.
    repair: {signal: SIGUSR1, signalWait: 5s}
