# Makes the manifest that kubeadm writes run Regent. kubeadm does not remember patches: give
# --patches=DIRECTORY to every `kubeadm upgrade apply` and `kubeadm upgrade node`.
spec:
  containers:
    - name: kube-controller-manager
      image: localhost/regent:0.1.0
      # They follow the flags that kubeadm puts in `command`.
      args: [--takeover-after=2s]
      readinessProbe:
        httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 10257, path: /readyz}
        periodSeconds: 5
        timeoutSeconds: 15
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
