# Takes the place of /etc/kubernetes/manifests/kube-scheduler.yaml. Keep the image that yours has, and any further flags.
apiVersion: v1
kind: Pod
metadata:
  name: kube-scheduler
  namespace: kube-system
  labels:
    component: kube-scheduler
    tier: control-plane
spec:
  hostNetwork: true
  priority: 2000001000
  priorityClassName: system-node-critical
  terminationGracePeriodSeconds: 30
  securityContext:
    # The owner of kubeadm's kubeconfig.
    runAsUser: 0
    seccompProfile: {type: RuntimeDefault}
  initContainers:
    - name: regent
      image: localhost/regent:0.1.0
      imagePullPolicy: IfNotPresent
      command: [regent, guard, install, /regent]
      securityContext: &confined
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: regent, mountPath: /regent}
  containers:
    - name: kube-scheduler
      image: localhost/kube-scheduler:v1.34.3
      imagePullPolicy: IfNotPresent
      command:
        - /regent/regent
        - guard
        - --authentication-kubeconfig=/etc/kubernetes/scheduler.conf
        - --authorization-kubeconfig=/etc/kubernetes/scheduler.conf
        - --bind-address=127.0.0.1
        - --kubeconfig=/etc/kubernetes/scheduler.conf
        - --lease=kube-system/kube-scheduler
        - --takeover-after=2s
        - --
        - kube-scheduler
        - --authentication-kubeconfig={kubeconfig}
        - --authorization-kubeconfig={kubeconfig}
        - --bind-address=127.0.0.1
        - --kubeconfig={kubeconfig}
        - --leader-elect=true
        - --leader-elect-retry-period=50ms
      ports:
        - {name: probe-port, containerPort: 10259}
        - {name: guard, containerPort: 10269}
      # The scheduler answers this only while its guard runs. The guard is ready when the scheduler competes.
      livenessProbe:
        httpGet: {scheme: HTTPS, host: 127.0.0.1, port: probe-port, path: /livez}
        initialDelaySeconds: 10
        timeoutSeconds: 15
        failureThreshold: 8
      readinessProbe:
        httpGet: {scheme: HTTPS, host: 127.0.0.1, port: guard, path: /readyz}
        periodSeconds: 2
        timeoutSeconds: 15
      resources:
        requests: {cpu: 100m}
      securityContext: *confined
      volumeMounts:
        - {name: regent, mountPath: /regent, readOnly: true}
        - {name: kubeconfig, mountPath: /etc/kubernetes/scheduler.conf, readOnly: true}
  volumes:
    - name: regent
      emptyDir: {}
    - name: kubeconfig
      hostPath: {path: /etc/kubernetes/scheduler.conf, type: File}
