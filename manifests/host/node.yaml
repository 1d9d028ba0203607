# A worker node: containerd and kubelet as children of one service.
processes:
  - name: containerd
    command: [containerd]
    envFile: [-/etc/default/containerd]
    # Shims keep containers running while containerd restarts.
    stop: {scope: process}
    limits: {nofile: 1048576, core: infinity}
    oomScoreAdjust: -999
    probe: {exec: [ctr, version], timeout: 30s, failures: 3}
  - name: kubelet
    command: [kubelet, --config=/var/lib/kubelet/config.yaml, "--node-ip=${NODE_IP}", $KUBELET_ARGS]
    envFile: [-/etc/default/kubelet]
    after: [containerd]
    waitFor: [/var/lib/kubelet/config.yaml]
    # The daemons behind FUSE mounts must outlive it.
    stop: {scope: process}
    probe: {http: "http://127.0.0.1:10248/healthz", failures: 3}
