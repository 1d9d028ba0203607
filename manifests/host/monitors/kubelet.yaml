# Restarts kubelet when it is unhealthy. Copy it into /etc/regent/host.yaml.d, with containerd.yaml.
monitors:
  - unit: kubelet.service
    # Restarting kubelet does not help while its runtime is down.
    after: [containerd.service]
    probe:
      http: http://127.0.0.1:10248/healthz
      period: 10s
      timeout: 10s
      failures: 3
      warmUp: 5m
    # It writes its stacks to the journal, and exits.
    repair: {signal: SIGABRT, signalWait: 5s}
