# An example: guards a cloud-controller-manager that runs as a Deployment or a DaemonSet, with its own image.
# Put in your container's name, its program and its flags, and then:
#   kubectl --namespace=kube-system patch deployment cloud-controller-manager --patch-file=THIS-FILE
spec:
  template:
    spec:
      initContainers:
        - name: regent
          image: localhost/regent:0.1.0
          imagePullPolicy: IfNotPresent
          command: [regent, guard, install, /regent]
          volumeMounts:
            - {name: regent, mountPath: /regent}
      containers:
        - name: cloud-controller-manager
          # Without --kubeconfig, the guard uses the pod's ServiceAccount.
          command: [/regent/regent, guard, --lease=kube-system/cloud-controller-manager, --]
          args:
            - cloud-controller-manager
            - --kubeconfig={kubeconfig}
            - --leader-elect=true
            - --leader-elect-retry-period=50ms
          volumeMounts:
            - {name: regent, mountPath: /regent, readOnly: true}
      volumes:
        - name: regent
          emptyDir: {}
