apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
# The port of the Service `kubernetes`, whose address the machine takes for itself instead of running kube-proxy.
localAPIEndpoint: {advertiseAddress: 10.77.0.2, bindPort: 443}
nodeRegistration: {name: node, criSocket: "unix:///run/containerd/containerd.sock"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
imageRepository: localhost
etcd:
  external: {endpoints: ["http://127.0.0.1:2379"]}
