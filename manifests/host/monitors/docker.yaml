# Restarts Docker when it stops answering. Copy it into /etc/regent/host.yaml.d.
# Without live-restore in daemon.json, a restart of Docker restarts every container.
monitors:
  - unit: docker.service
    probe:
      exec: [docker, --host=unix:///run/docker.sock, ps, --quiet]
      period: 10s
      timeout: 60s
      failures: 3
      warmUp: 5m
    # It writes its stacks to a file in /run/docker, and goes on.
    repair: {signal: SIGUSR1, signalWait: 5s}
