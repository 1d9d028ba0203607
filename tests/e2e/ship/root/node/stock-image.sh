#!/usr/bin/env bash
# Makes the real kube-controller-manager into the image that kubeadm names, and loads it.
set -euo pipefail
program=$(realpath bin/kube-controller-manager)
cd "$(mktemp --directory)"
install -D "$program" root/usr/local/bin/kube-controller-manager
# It needs no library, but the loader.
ldd /bin/sleep | grep -o '/[^ ]*' | xargs cp --dereference --parents --target-directory=root
tar --create --file=layer.tar --directory=root .
digest=$(sha256sum layer.tar | cut -c-64)
cat >config.json <<END
{"architecture": "$(dpkg --print-architecture)", "os": "linux", "config": {"Env": ["PATH=/usr/local/bin"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$digest"]}}
END
echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$1\"], \"Layers\": [\"layer.tar\"]}]" >manifest.json
tar --create manifest.json config.json layer.tar | ctr --namespace=k8s.io images import -
rm -r "$PWD"
