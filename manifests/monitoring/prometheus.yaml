# For a Prometheus on the same host, since kubeadm's flags bind loopback. The alerts and the dashboard go by
# these two job names.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: regent
    scheme: https
    # A token of an account that rbac.yaml lets read /metrics.
    authorization: {credentials_file: regent.token}
    # The certificate is self-signed. Beyond loopback, give Regent --tls-cert-file and name its ca_file here.
    tls_config: {insecure_skip_verify: true}
    static_configs:
      - targets: ["127.0.0.1:10257"]

  - job_name: regent-host
    static_configs:
      - targets: ["127.0.0.1:10270"]
