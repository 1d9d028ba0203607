//! The real kube-scheduler, and programs under `regent guard`.

use std::path::PathBuf;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use regent::sandbox::{Program, User};
use serde_json::{Value, json};

use super::{Cluster, Launch, Replica, ensure, eventually};

pub const SCHEDULER_LEASE: &str = "kube-scheduler";
/// What the manual tells users to give the program.
const EAGER: &str = "--leader-elect-retry-period=50ms";

pub fn scheduler_user() -> User {
    User::named("system:kube-scheduler")
}

impl Cluster {
    /// With kubeadm's flags.
    pub async fn scheduler(&self, kubeconfig: PathBuf) -> Launch<'_> {
        self.program(Program::Scheduler.locate().await.unwrap()).serving_only().kubeconfig(kubeconfig)
    }

    /// The guard of a Lease in `kube-system`, with no program yet.
    pub fn guard(&self, kubeconfig: PathBuf, lease: &str) -> Launch<'_> {
        let launch = self.regent().serving_only().subcommand("guard").kubeconfig(kubeconfig);
        launch.unless_given(&format!("--lease=kube-system/{lease}"))
    }

    pub async fn install_schedulers_fence(&self) {
        self.kubectl("kube-system")
            .apply(include_str!("../../../manifests/guard/scheduler-fence.yaml"))
            .await;
    }

    /// No kubelet serves it. It takes the pods of [`pod_for`] its name.
    pub async fn node_for(&self, name: &str, pods: u32) {
        let room = json!({"pods": pods.to_string(), "cpu": "1000", "memory": "1Ti"});
        let node = json!({
            "metadata": {"name": name, "labels": {"pool": name}},
            "status": {"capacity": room, "allocatable": room},
        });
        let node: Node = serde_json::from_value(node).unwrap();
        Api::all(self.admin()).create(&Default::default(), &node).await.unwrap();
    }
}

pub fn pod_for(node: &str) -> Value {
    json!({
        "metadata": {"generateName": format!("{node}-")},
        "spec": {
            "nodeSelector": {"pool": node},
            "tolerations": [{"operator": "Exists"}],
            "containers": [{"name": "app", "image": "web"}],
        },
    })
}

impl<'a> Launch<'a> {
    /// The same program under the guard, which gets its kubeconfig. Flags that are added now are the guard's.
    pub async fn guarded(self, lease: &str) -> Launch<'a> {
        let (cluster, arguments) = (self.cluster, self.arguments());
        let kubeconfig = arguments.iter().find_map(|it| it.strip_prefix("--kubeconfig=")).unwrap();
        let inner = self.kubeconfig("{kubeconfig}".into()).unless_given(EAGER);
        let program = inner.program().await.display().to_string();
        cluster.guard(kubeconfig.into(), lease).running([program].into_iter().chain(inner.arguments()))
    }
}

impl Replica {
    /// Of a guard.
    pub async fn programs_pid(&self) -> u32 {
        self.logged("started the program").await.rsplit_once("pid=").unwrap().1.parse().unwrap()
    }

    pub async fn programs_kubeconfig(&self) -> PathBuf {
        let environment =
            std::fs::read_to_string(format!("/proc/{}/environ", self.programs_pid().await)).unwrap();
        environment.split('\0').find_map(|it| it.strip_prefix("KUBECONFIG=")).unwrap().into()
    }

    pub async fn programs_config(&self) -> kube::Config {
        let kubeconfig = kube::config::Kubeconfig::read_from(self.programs_kubeconfig().await).unwrap();
        let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap();
        config.default_retry = false;
        config
    }

    /// Takes the played Lease when it is free, and promises to renew it within `seconds`.
    pub async fn lead_as_its_program(&self, name: &str, seconds: u32) {
        let leases =
            Api::<Lease>::namespaced(self.programs_config().await.try_into().unwrap(), "kube-system");
        let mut lease = eventually("the program's Lease is free", async || {
            let lease = leases.get(name).await?;
            ensure!(lease.spec.as_ref().unwrap().holder_identity.as_deref() == Some(""));
            Ok(lease)
        })
        .await;
        lease.spec =
            serde_json::from_value(json!({"holderIdentity": "me", "leaseDurationSeconds": seconds})).unwrap();
        leases.replace(name, &Default::default(), &lease).await.unwrap();
    }
}
