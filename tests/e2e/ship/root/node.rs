//! A machine with the release installed, and if need be a control plane and a kubelet on kubeadm's files.

use std::ops::Deref;

use regent::sandbox::Program;
use serde_json::Value;

use super::built;
use crate::harness::{Check, ensure, eventually, holds};
use crate::host::rig::Rig;
use crate::host::systemd::machine::Machine;
use crate::ship::{shipped, strings, tools, yaml};

pub const MANIFEST: &str = "/etc/kubernetes/manifests/kube-controller-manager.yaml";
pub const TAKES_OVER_QUICKLY: &str = "kubectl -n kube-system get lease kube-controller-manager -o jsonpath={.spec.leaseDurationSeconds} | grep -x 2";
pub const IMAGE: &str = concat!("localhost/regent:", env!("CARGO_PKG_VERSION"));

pub struct Node(Machine);

impl Node {
    /// The archive is unpacked in `release`, and installed as docs/deploying.md says.
    pub async fn boot() -> Self {
        let node = Self(Machine::bare(Rig::new("")).await);
        let files = shipped("tests/e2e/ship/root/node");
        node.sh(&format!(
            "cp -r '{}'/* . && ln -s '{}' built && mkdir bin release
             (cd built/dist && sha256sum --check SHA256SUMS)
             cd release
             tar --extract --strip-components=1 --file ../built/dist/*.tar.gz
             install bin/regent /usr/local/bin/
             install -m 644 manifests/systemd/*.service /etc/systemd/system/
             install -D -m 644 -t /etc/regent manifests/systemd/*.env",
            files.display(),
            built("").display(),
        ))
        .await;
        node
    }

    /// Adds etcd and an API server, as units. kubeadm's manifests are in `generated`.
    pub async fn with_control_plane(self) -> Self {
        for program in [Program::Etcd, Program::ApiServer, Program::ControllerManager, Program::Kubectl] {
            self.link(&program.to_string(), &program.locate().await.unwrap());
        }
        for name in ["helm", "kube-scheduler", "kubeadm", "kubelet"] {
            self.link(name, &tools::locate(name));
        }
        self.sh("mount --mkdir -t tmpfs -o mode=755 tmpfs /etc/kubernetes
                 ip address add 10.96.0.1/32 dev lo
                 for phase in certs kubeconfig control-plane; do
                     kubeadm init phase $phase all --config=kubeadm.yaml
                 done
                 mv /etc/kubernetes/manifests generated && mkdir /etc/kubernetes/manifests")
            .await;
        self.serve("etcd", "etcd --data-dir=/var/lib/etcd --unsafe-no-fsync").await;
        self.serve("api-server", &self.generated_command("kube-apiserver").join(" ")).await;
        self.until("kubectl get --raw=/readyz && kubectl get namespace default").await;
        self
    }

    /// Adds containerd and kubelet, under regent-host.service and the sample configuration of a node.
    pub async fn with_kubelet(self) -> Self {
        self.with_kubelet_given("").await
    }

    pub async fn with_kubelet_given(self, flags: &str) -> Self {
        self.sh(&format!(
            // Raising those two takes a capability that a test machine may lack.
            "grep -vE 'limits|oomScoreAdjust' release/manifests/host/node.yaml >/etc/regent/host.yaml
             install -D kubelet.yaml /var/lib/kubelet/config.yaml
             install -D containerd.toml /etc/containerd/config.toml
             install -D cni.json /var/lib/cni-config/pods.conflist
             echo KUBELET_ARGS=--kubeconfig=/etc/kubernetes/kubelet.conf --hostname-override=node {flags} >/etc/default/kubelet
             ln -sf $PWD/bin/kubelet /usr/local/bin/
             systemctl start regent-host
             for image in pause regent; do ctr --namespace=k8s.io images import built/$image.tar; done
             ctr --namespace=k8s.io images tag localhost/regent:latest {IMAGE}"
        ))
        .await;
        self.until("kubectl wait --for=condition=Ready --timeout=0 node/node").await;
        self
    }

    /// Makes it a node that kubeadm can upgrade. That only looks for the pods of the other two, which need not run.
    pub async fn with_kubeadms_pods(&self) {
        self.sh("kubeadm init phase upload-config all --config=kubeadm.yaml
                 kubeadm config images list --config=kubeadm.yaml | grep -E '/kube-(apiserver|scheduler)' |
                     xargs ctr --namespace=k8s.io images tag localhost/pause:latest
                 echo containerRuntimeEndpoint: unix:///run/containerd/containerd.sock >/var/lib/kubelet/instance-config.yaml
                 cp generated/* /etc/kubernetes/manifests
                 cp /etc/kubernetes/{super-,}admin.conf")
            .await;
    }

    fn link(&self, name: &str, program: &std::path::Path) {
        std::os::unix::fs::symlink(program, self.rig.path("bin").join(name)).unwrap();
    }

    /// Starts a unit that runs `command`.
    pub async fn serve(&self, unit: &str, command: &str) {
        let command = self.rig.path("bin").join(command);
        self.rig
            .write(&format!("units/{unit}.service"), format!("[Service]\nExecStart={}\n", command.display()));
        self.sh(&format!("systemctl daemon-reload && systemctl start {unit}")).await;
    }

    pub fn generated(&self, component: &str) -> Value {
        yaml(&self.rig.read(&format!("generated/{component}.yaml")))
    }

    pub fn generated_command(&self, component: &str) -> Vec<String> {
        command_of(&self.generated(component))
    }

    /// Runs a script as root and as the cluster's administrator, in the rig's directory.
    pub async fn try_sh(&self, script: &str) -> Check<String> {
        let directory = self.rig.directory().display();
        let mut command = self.command("bash -euo pipefail -c");
        command.arg(format!("cd {directory}\n{script}")).env_clear().envs([
            ("PATH", &*format!("{directory}/bin:/usr/local/bin:/usr/sbin:/usr/bin")),
            ("KUBECONFIG", "/etc/kubernetes/super-admin.conf"),
            ("HOME", "/var/tmp"),
            ("TMPDIR", "/var/tmp"),
        ]);
        tools::output(command).await
    }

    pub async fn sh(&self, script: &str) -> String {
        self.try_sh(script).await.unwrap_or_else(|error| panic!("{script}\n{error}"))
    }

    /// Repeats a script until it succeeds.
    pub async fn until(&self, script: &str) -> String {
        eventually(script, async || self.try_sh(script).await).await
    }

    /// Waits until stock's Lease has a holder other than `former`, and returns it.
    pub async fn leader_after(&self, former: &str) -> String {
        eventually("another replica leads", async || {
            let holder =
                "kubectl -n kube-system get lease kube-controller-manager -o jsonpath={.spec.holderIdentity}";
            let holder = self.try_sh(holder).await?;
            ensure!(!holder.is_empty() && holder != former, "the holder is {holder:?}");
            Ok(holder)
        })
        .await
    }

    /// Waits until whatever serves `port` is Regent, and leads.
    pub async fn leads_on(&self, port: u16) {
        let status = format!("regent status --url=https://127.0.0.1:{port} -o json");
        eventually(&format!("Regent leads on port {port}"), async || {
            let status = yaml(&self.try_sh(&status).await?);
            holds!(status["leading"] == true, "{status}")
        })
        .await;
    }

    /// Shows that some manager is at work.
    pub async fn controllers_work(&self, namespace: &str) {
        self.sh(&format!("kubectl create namespace {namespace}")).await;
        self.until(&format!("kubectl -n {namespace} get serviceaccount/default configmap/kube-root-ca.crt"))
            .await;
    }

    /// Puts a file in the place of the controller manager's manifest, in one step.
    pub async fn deploy(&self, file: &str) {
        self.sh(&format!("cp {file} /etc/kubernetes/draft && mv /etc/kubernetes/draft {MANIFEST}")).await;
    }

    /// Waits until the static pod is ready, in another container than `former`, and returns that container.
    pub async fn static_pod_after(&self, former: &str) -> String {
        eventually("a new static pod is ready", async || {
            let pod = yaml(
                &self.try_sh("kubectl -n kube-system get pod kube-controller-manager-node -o json").await?,
            );
            let status = &pod["status"]["containerStatuses"][0];
            let log = self
                .try_sh("tail -n 3 /var/log/pods/*/kube-controller-manager/*.log")
                .await
                .unwrap_or_default();
            ensure!(status["ready"] == true && status["containerID"] != former, "{log}\n{status}");
            Ok(status["containerID"].as_str().unwrap().to_owned())
        })
        .await
    }
}

pub fn command_of(pod: &Value) -> Vec<String> {
    strings(&pod["spec"]["containers"][0]["command"]).into_iter().map(String::from).collect()
}

impl Deref for Node {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.0
    }
}
