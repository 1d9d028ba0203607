//! Regent in shadow mode, under an identity that can only read.

use regent::sandbox::User;
use serde::Deserialize;
use serde_json::json;

use super::{Auth, Check, Cluster, Replica, ensure, eventually};

pub struct Shadow(pub Replica);

#[derive(Debug, Deserialize)]
pub struct Summary {
    pub reported: u64,
    pub withdrawn: u64,
    pub pending: usize,
    pub writes: Vec<Finding>,
}

#[derive(Debug, Deserialize)]
pub struct Finding {
    pub controller: String,
    pub verb: String,
    pub resource: String,
    pub object: String,
    pub count: u64,
    pub diff: Vec<String>,
}

#[derive(Deserialize)]
struct Status {
    controllers: Vec<Controller>,
    shadow: Summary,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Controller {
    name: String,
    active: bool,
    queue_depth: u64,
}

impl Shadow {
    pub const USER: &str = "shadow";

    /// Returns once every controller has been through its backlog.
    pub async fn start(cluster: &Cluster, patience: &str, flags: &[&str]) -> Self {
        let object = |kind| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": "reader"}});
        let (mut role, mut binding) = (object("ClusterRole"), object("ClusterRoleBinding"));
        role["rules"] = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}, {"apiGroups": ["authorization.k8s.io"], "resources": ["subjectaccessreviews"], "verbs": ["create"]}]);
        binding["roleRef"] = json!({"kind": "ClusterRole", "name": "reader"});
        binding["subjects"] = json!([{"kind": "User", "name": Self::USER}]);
        cluster.kubectl("default").apply(format!("{role}\n{binding}")).await;

        let launch = cluster.program(super::example::regent()).flags(flags.iter().copied());
        let launch = launch.kubeconfig(cluster.kubeconfig(&User::named(Self::USER)).unwrap());
        let shadow =
            Self(launch.flag("--shadow").flag(format!("--shadow-patience={patience}")).start().await);
        eventually("the shadow has seen everything", async || {
            for it in shadow.status().await?.controllers {
                ensure!(it.active == cluster.has_work_for(&it.name).await && it.queue_depth == 0, "{it:?}");
            }
            Ok(())
        })
        .await;
        shadow
    }

    async fn status(&self) -> Check<Status> {
        Ok(serde_json::from_str(&self.0.get("/status", Auth::Certificate(User::admin())).await?.body)?)
    }

    pub async fn summary(&self) -> Check<Summary> {
        Ok(self.status().await?.shadow)
    }
}

impl Summary {
    /// The writes in this Namespace, and to cluster-scoped objects that are named after it.
    pub fn about(&self, namespace: &str) -> Vec<&Finding> {
        let is_about = |finding: &&Finding| {
            let rest = finding.object.split_once(namespace).map(|(_, rest)| rest);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '-']))
        };
        self.writes.iter().filter(is_about).collect()
    }
}
