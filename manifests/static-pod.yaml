# Takes the place of /etc/kubernetes/manifests/kube-controller-manager.yaml. Keep any further flags that yours has,
# such as --cluster-cidr.
apiVersion: v1
kind: Pod
metadata:
  name: kube-controller-manager
  namespace: kube-system
  labels:
    component: kube-controller-manager
    tier: control-plane
spec:
  hostNetwork: true
  priority: 2000001000
  priorityClassName: system-node-critical
  # Longer than --controller-shutdown-timeout and the release of the Lease together.
  terminationGracePeriodSeconds: 30
  securityContext:
    # The owner of kubeadm's keys, who needs no capability to read them.
    runAsUser: 0
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: kube-controller-manager
      image: localhost/regent:0.1.0
      imagePullPolicy: IfNotPresent
      command:
        - kube-controller-manager
        - --authentication-kubeconfig=/etc/kubernetes/controller-manager.conf
        - --authorization-kubeconfig=/etc/kubernetes/controller-manager.conf
        - --bind-address=127.0.0.1
        - --client-ca-file=/etc/kubernetes/pki/ca.crt
        - --cluster-name=kubernetes
        - --cluster-signing-cert-file=/etc/kubernetes/pki/ca.crt
        - --cluster-signing-key-file=/etc/kubernetes/pki/ca.key
        - --controllers=*,bootstrapsigner,tokencleaner
        - --kubeconfig=/etc/kubernetes/controller-manager.conf
        - --leader-elect=true
        - --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt
        - --root-ca-file=/etc/kubernetes/pki/ca.crt
        - --service-account-private-key-file=/etc/kubernetes/pki/sa.key
        - --takeover-after=2s
        - --use-service-account-credentials=true
      ports:
        - {name: probe-port, containerPort: 10257}
      startupProbe:
        httpGet: {scheme: HTTPS, host: 127.0.0.1, port: probe-port, path: /healthz}
        periodSeconds: 2
        timeoutSeconds: 15
        failureThreshold: 120
      livenessProbe:
        httpGet: {scheme: HTTPS, host: 127.0.0.1, port: probe-port, path: /healthz}
        timeoutSeconds: 15
        failureThreshold: 8
      readinessProbe:
        httpGet: {scheme: HTTPS, host: 127.0.0.1, port: probe-port, path: /readyz}
        periodSeconds: 5
        timeoutSeconds: 15
      resources:
        requests: {cpu: 200m, memory: 64Mi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: k8s-certs, mountPath: /etc/kubernetes/pki, readOnly: true}
        - {name: kubeconfig, mountPath: /etc/kubernetes/controller-manager.conf, readOnly: true}
  volumes:
    - name: k8s-certs
      hostPath: {path: /etc/kubernetes/pki, type: Directory}
    - name: kubeconfig
      hostPath: {path: /etc/kubernetes/controller-manager.conf, type: File}
