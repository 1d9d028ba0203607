# shellcheck shell=bash
# One heartbeat of a node that takes no pods.
cd "$(dirname "$0")" || exit
export KUBECONFIG=/etc/kubernetes/super-admin.conf HOME=/var/tmp
echo '{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "witness"}, "spec": {"unschedulable": true}}' | bin/kubectl create -f -
bin/kubectl patch node witness --subresource=status \
    --patch="{\"status\": {\"conditions\": [{\"type\": \"Ready\", \"status\": \"True\", \"lastHeartbeatTime\": \"$(date -u +%FT%TZ)\"}]}}"
