apiVersion: v2
name: regent
description: A Kubernetes controller manager, as a shadow of kube-controller-manager, beside it or in its place
type: application
version: 0.1.0
appVersion: 0.1.0
# Admission policies and aggregated discovery.
kubeVersion: ">=1.30.0-0"
keywords: [controller-manager, control-plane]
