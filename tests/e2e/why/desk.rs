//! A cluster to ask about, and one case's Namespace in it.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::{Namespace, Node, Pod, ServiceAccount};
use kube::api::{ApiResource, DynamicObject, Patch};
use kube::{Api, Resource};
use regent::sandbox::{PodBehavior, User};
use serde_json::{Value, json};

use crate::controllers::objects::workload;
use crate::harness::{Check, Cluster, Kubectl, Launch, Replica, ensure, eventually};

/// It may only read, and may not read events. So no cause that it finds rests on an event or a write.
const READER: &str = r#"
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reader}
rules:
  - verbs: [get, list]
    apiGroups: [""]
    resources: [pods, nodes, services, namespaces, configmaps, secrets, serviceaccounts, resourcequotas, limitranges,
      replicationcontrollers, persistentvolumes, persistentvolumeclaims]
  - verbs: [get, list]
    apiGroups: [apps, batch, autoscaling, policy, storage.k8s.io, discovery.k8s.io, coordination.k8s.io,
      apiregistration.k8s.io, apiextensions.k8s.io, example.com]
    resources: ["*"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}
subjects: [{kind: User, name: reader}]
"#;

pub struct Stage {
    _leader: Replica,
    pub cluster: Cluster,
    reader: PathBuf,
}

impl Stage {
    pub async fn start(manager: fn(&Cluster) -> Launch<'_>) -> Self {
        let cluster = Cluster::dedicated().await.with_nodes(1).await.with_metrics_api().await;
        // The cases play the kubelets of their own nodes, which have no heartbeat.
        let flags = [
            "--controllers=-nodelifecycle,*",
            "--horizontal-pod-autoscaler-sync-period=1s",
            "--kube-api-qps=200",
            "--kube-api-burst=200",
        ];
        let leader = manager(&cluster).flags(flags).start().await;
        cluster.kubectl("default").apply(READER).await;
        let untainted = Patch::Merge(json!({"spec": {"taints": null}}));
        Api::<Node>::all(cluster.admin()).patch("node-0", &Default::default(), &untainted).await.unwrap();
        Self { _leader: leader, reader: cluster.kubeconfig(&User::named("reader")).unwrap(), cluster }
    }
}

pub struct Output {
    pub code: Option<i32>,
    pub text: String,
}

pub async fn why(kubeconfig: &Path, words: &str) -> Output {
    let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_regent"));
    let output = command
        .env_clear()
        .env("TZ", "Asia/Kathmandu")
        .env("KUBECONFIG", kubeconfig)
        .arg("why")
        .args(words.split_whitespace())
        .output()
        .await
        .unwrap();
    Output {
        code: output.status.code(),
        text: String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    }
}

/// Every reason in a chain.
fn reasons(finding: &Value) -> BTreeSet<&str> {
    finding["because"]
        .as_array()
        .into_iter()
        .flatten()
        .flat_map(reasons)
        .chain(finding["reason"].as_str())
        .collect()
}

/// Waits until the chain of an object has just these reasons, and its text has each of `words`. Returns the text.
pub async fn blames(kubeconfig: &Path, object: &str, expected: &str, words: &[&str]) -> String {
    eventually(&format!("{object} is explained by {expected}"), async || -> Check<_> {
        let json = why(kubeconfig, &format!("{object} -o json")).await.text;
        let answer: Value = serde_json::from_str(&json).map_err(|_| json.clone())?;
        ensure!(reasons(&answer["finding"]) == expected.split_whitespace().collect(), "{json}");
        let Output { code, text } = why(kubeconfig, object).await;
        ensure!(
            code == Some(0) && words.iter().all(|it| text.contains(it)),
            "not all of {words:?} in:\n{text}"
        );
        let is_stuck = answer["state"] == "stuck";
        ensure!(!is_stuck || text.contains("\nTo do: "), "no advice in:\n{text}");
        eprint!("{text}");
        Ok(text)
    })
    .await
}

pub struct Desk<'a> {
    pub cluster: &'a Cluster,
    pub namespace: String,
    pub kubectl: Kubectl,
    pub admin: PathBuf,
    reader: &'a Path,
    client: kube::Client,
}

impl<'a> Desk<'a> {
    pub async fn new(Stage { cluster, reader, .. }: &'a Stage) -> Self {
        let namespace = cluster.namespace("why").await;
        let accounts = cluster.api::<ServiceAccount>(&namespace);
        eventually("the manager is at work", async || Ok(accounts.get("default").await?)).await;
        let (kubectl, admin) = (cluster.kubectl(&namespace), cluster.kubeconfig(&User::admin()).unwrap());
        Self { cluster, kubectl, admin, reader, client: cluster.admin(), namespace }
    }

    pub async fn blames(&self, object: &str, reasons: &str, words: &[&str]) -> String {
        blames(self.reader, &format!("{object} -n {}", self.namespace), reasons, words).await
    }

    pub async fn is_healthy(&self, object: &str) -> String {
        eventually(&format!("{object} is healthy"), async || {
            let Output { code, text } = why(self.reader, &format!("{object} -n {}", self.namespace)).await;
            ensure!(code == Some(0) && text.starts_with("Healthy: ") && text.lines().count() == 1, "{text}");
            eprint!("{text}");
            Ok(text)
        })
        .await
    }

    fn api<K: Resource<DynamicType = ()>>(&self) -> Api<DynamicObject> {
        let (resource, client) = (ApiResource::erase::<K>(&()), self.client.clone());
        match ["Node", "Namespace", "PersistentVolume", "StorageClass", "VolumeAttachment"]
            .contains(&&*resource.kind)
        {
            true => Api::all_with(client, &resource),
            false => Api::namespaced_with(client, &self.namespace, &resource),
        }
    }

    pub async fn put<K: Resource<DynamicType = ()>>(&self, name: &str, mut manifest: Value) -> DynamicObject {
        manifest["metadata"]["name"] = name.into();
        (manifest["apiVersion"], manifest["kind"]) = (K::api_version(&()).into(), K::kind(&()).into());
        self.api::<K>().create(&Default::default(), &serde_json::from_value(manifest).unwrap()).await.unwrap()
    }

    /// A merge patch of the status if it has one, and otherwise of the object. It waits for the object.
    pub async fn patch<K: Resource<DynamicType = ()> + Debug>(&self, name: &str, patch: Value) {
        let (api, is_status, patch) = (self.api::<K>(), patch.get("status").is_some(), Patch::Merge(patch));
        eventually(&format!("{name} is patched"), async || match is_status {
            true => Ok(api.patch_status(name, &Default::default(), &patch).await?),
            false => Ok(api.patch(name, &Default::default(), &patch).await?),
        })
        .await;
    }

    pub async fn delete<K: Resource<DynamicType = ()>>(&self, name: &str) {
        self.api::<K>().delete(name, &Default::default()).await.unwrap();
    }

    pub async fn delete_namespace(&self) {
        self.delete::<Namespace>(&self.namespace).await;
    }

    /// A ready node of this case's own, which has its Namespace's name as a label.
    pub async fn node(&self, suffix: &str) -> String {
        let name = format!("guest-{}-{suffix}", self.namespace);
        let annotations = json!({"volumes.kubernetes.io/controller-managed-attach-detach": "true"});
        self.put::<Node>(
            &name,
            json!({"metadata": {"annotations": annotations, "labels": {"case": self.namespace}}}),
        )
        .await;
        self.patch::<Node>(&name, json!({"spec": {"taints": null}})).await;
        self.node_reports(&name, "True").await;
        name
    }

    pub async fn node_reports(&self, name: &str, ready: &str) {
        let condition = json!({"type": "Ready", "status": ready, "message": "it says so", "lastTransitionTime": jiff::Timestamp::now()});
        self.patch::<Node>(name, json!({"status": {"conditions": [condition]}})).await;
    }

    /// A bare pod, labelled with its name. `spec` is added to its own.
    pub async fn pod(&self, name: &str, behavior: Option<PodBehavior>, spec: Value) {
        let mut pod = behaving(workload(name, 1), behavior)["spec"]["template"].take();
        pod["spec"].as_object_mut().unwrap().extend(spec.as_object().cloned().unwrap_or_default());
        self.put::<Pod>(name, pod).await;
    }
}

pub fn behaving(mut workload: Value, behavior: Option<PodBehavior>) -> Value {
    workload["spec"]["template"]["metadata"]["annotations"] =
        json!(behavior.map(|it| json!({PodBehavior::ANNOTATION: it.as_str()})));
    workload
}

/// From a workload's manifest.
pub fn as_job(mut workload: Value) -> Value {
    let mut template = workload["spec"]["template"].take();
    template["spec"]["restartPolicy"] = "Never".into();
    json!({"spec": {"template": template}})
}

pub fn claim(class: Option<&str>) -> Value {
    json!({"spec": {"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}})
}

impl Desk<'_> {
    /// The claim `name`, and a CSI volume for it. Returns the volume's name once they are bound.
    pub async fn bound_claim(&self, name: &str) -> String {
        use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
        let volume = format!("{}-{name}", self.namespace);
        let spec = json!({
            "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "storageClassName": volume,
            "csi": {"driver": "disk.example.com", "volumeHandle": volume},
        });
        self.put::<PersistentVolume>(&volume, json!({"spec": spec})).await;
        self.is_healthy(&format!("pv/{volume}")).await;
        self.put::<PersistentVolumeClaim>(name, claim(Some(&volume))).await;
        self.is_healthy(&format!("pvc/{name}")).await;
        volume
    }
}

pub fn mounting(claim: &str, node: Option<&str>) -> Value {
    json!({"nodeName": node, "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]})
}
