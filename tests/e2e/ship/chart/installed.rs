//! The chart on a real API server, with the program under the arguments and the account that it rendered.

use regent::sandbox::{File, Signal, User};
use serde_json::{Value, json};

use super::{helm, in_place_of_stock};
use crate::harness::{Auth, Cluster, Kubectl, Replica, eventually, holds};
use crate::host::rig::REGENT;
use crate::ship::{strings, tools, yaml};

const ACCOUNT: &str = "system:serviceaccount:ops:regent";

struct Release {
    cluster: Cluster,
    kubectl: Kubectl,
    /// Helm's flags for this cluster.
    target: String,
}

impl Release {
    async fn install(values: Value) -> Self {
        let cluster = Cluster::dedicated().await.with_nodes(1).await;
        // As the README has it. The chart must not claim that policy as its own.
        cluster.install_fence().await;
        let target =
            format!("--namespace=ops --kubeconfig={}", cluster.kubeconfig(&User::admin()).unwrap().display());
        helm(&format!("install --create-namespace {target} regent"), &values).await.unwrap();
        Self { kubectl: cluster.kubectl("ops"), cluster, target }
    }

    /// What the kubelet would start, but for the paths and the port.
    async fn start(&self) -> Replica {
        let rendered = "get deployment regent --output=jsonpath={.spec.template.spec.containers[0].args}";
        let rendered = yaml(&self.kubectl.run(rendered).await);
        let keys = self.cluster.directory().to_str().unwrap();
        let arguments = strings(&rendered).into_iter().map(|it| it.replace("/etc/regent/keys", keys));

        let path = self.cluster.kubeconfig(&User::named("nobody")).unwrap();
        let mut kubeconfig = yaml(&std::fs::read_to_string(&path).unwrap());
        kubeconfig["users"][0]["user"] =
            json!({"token": self.kubectl.run("create token regent").await.trim()});
        std::fs::write(&path, kubeconfig.to_string()).unwrap();

        let port = regent::sandbox::Port::reserve().unwrap().into();
        let launch = self.cluster.program(REGENT).bare().port(port).kubeconfig(path);
        let replica = launch.flag("--bind-address=127.0.0.1").flags(arguments).start().await;
        replica.passes("/readyz").await;
        replica
    }

    async fn may(&self, what: &str) -> bool {
        let question = format!("auth can-i --as={ACCOUNT} {what}");
        let answer = self.kubectl.attempt(&question.split(' ').collect::<Vec<_>>(), "").await;
        assert!(["yes", "no"].contains(&answer.stdout.trim()), "{answer:?}");
        answer.success
    }

    async fn shows(&self, what: &str, path: &str, expected: impl Fn(&str) -> bool) {
        eventually(&format!("{path} of {what} is as expected"), async || {
            let seen =
                self.kubectl.attempt(&["get", what, &format!("--output=jsonpath={{{path}}}")], "").await;
            holds!(seen.success && expected(&seen.stdout), "{seen:?}")
        })
        .await;
    }

    /// Ends it, and shows that its roles were enough for all that it tried.
    async fn stop(&self, replica: Replica) {
        replica.signal(Signal::Terminate);
        assert_eq!(replica.exit_code().await, Some(0));
        let log = std::fs::read_to_string(self.cluster.path(File::AuditLog)).unwrap();
        let is_refusal = |line: &&str| line.contains(ACCOUNT) && line.contains(r#"decision":"forbid"#);
        assert_eq!(log.lines().find(is_refusal), None);
    }
}

async fn is_fenced(replica: &Replica) {
    replica.leads().await;
    eventually("the fence is live", async || {
        holds!(replica.metric("regent_fence_state", &[("state", "live")]).await? == 1.)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs helm"]
async fn a_shadow_reports_under_its_read_only_account() {
    let release = Release::install(json!({"extraArgs": ["--shadow-patience=1s"]})).await;
    let shadow = release.start().await;
    // With no manager at work, it would at least make the chart's own ReplicaSet.
    shadow.logged("shadow: would create replicasets.apps ops/regent-").await;
    assert_eq!(release.kubectl.run("get replicasets --output=name").await, "");
    release.stop(shadow).await;
}

#[tokio::test]
#[ignore = "needs helm"]
async fn a_group_may_do_what_its_controllers_need_and_an_uninstall_leaves_only_the_policy() {
    let mut values =
        json!({"mode": "group", "controllers": ["deployment", "replicaset"], "externalStandby": true});
    let release = Release::install(values.clone()).await;
    let leader = release.start().await;
    is_fenced(&leader).await;
    release.shows("deployment/regent", ".status.readyReplicas", |count| count == "2").await;
    let token = release.kubectl.run("create token regent").await;
    assert_eq!(leader.get("/metrics", Auth::Bearer(token.trim().into())).await.unwrap().status, 403);
    let token_of =
        |name| format!("create serviceaccounts/{name} --subresource=token --namespace=kube-system");
    assert!(release.may(&token_of("replicaset-controller")).await);
    for excess in [
        "list secrets",
        "list nodes",
        "create pods",
        "update leases/kube-controller-manager --namespace=kube-system",
        "impersonate serviceaccounts/namespace-controller --namespace=kube-system",
        &token_of("namespace-controller"),
    ] {
        assert!(!release.may(excess).await, "{excess}");
    }
    release.stop(leader).await;

    values["controllers"] = json!(["namespace", "serviceaccount"]);
    helm(&format!("upgrade {} regent", release.target), &values).await.unwrap();
    let leader = release.start().await;
    release.shows("serviceaccount/default", ".metadata.name", |name| name == "default").await;
    release.kubectl.run("create namespace doomed").await;
    release.kubectl.run("delete namespace doomed").await;
    assert!(!release.may("list pods").await && !release.may(&token_of("replicaset-controller")).await);
    release.stop(leader).await;

    let uninstall = ["uninstall", "regent"].into_iter().chain(release.target.split(' ')).collect::<Vec<_>>();
    tools::run("helm", release.cluster.directory(), &uninstall).await.unwrap();
    let kinds = "deployments,pdb,sa,roles,rolebindings,clusterroles,clusterrolebindings,\
                 validatingadmissionpolicies,validatingadmissionpolicybindings";
    let left = format!("get {kinds} --all-namespaces --selector=app.kubernetes.io/name=regent --output=name");
    let kept = ["policy", "policybinding"].map(|kind| {
        format!("validatingadmission{kind}.admissionregistration.k8s.io/regent-fence.kube-system.regent\n")
    });
    assert_eq!(release.kubectl.run(&left).await, kept.concat());

    helm(&format!("install {} regent", release.target), &values).await.unwrap();
    is_fenced(&release.start().await).await;
}

/// Without the garbage collector, whose leave to read everything would hide a gap.
#[tokio::test]
#[ignore = "needs helm"]
async fn the_workload_controllers_need_no_more_than_they_are_given_in_a_shadow_or_a_group() {
    let controllers = [
        "cronjob",
        "daemonset",
        "disruption",
        "horizontalpodautoscaling",
        "job",
        "podgc",
        "statefulset",
        "ttl-after-finished",
    ];
    let release =
        Release::install(json!({"controllers": controllers, "extraArgs": ["--shadow-patience=1s"]})).await;
    for command in [
        "create serviceaccount default",
        "create job once --image=v1",
        "create poddisruptionbudget lone --selector=job-name=once --min-available=1",
        "autoscale deployment regent --min=3 --max=3",
    ] {
        release.kubectl.run(command).await;
    }
    let shadow = release.start().await;
    for write in ["jobs.batch/status", "poddisruptionbudgets.policy/status", "deployments.apps/scale"] {
        assert!(shadow.logged(&format!("would update {write}")).await.contains(": s"), "it has no diff");
    }
    release.stop(shadow).await;

    let values = json!({"mode": "group", "controllers": controllers, "externalStandby": true});
    helm(&format!("upgrade {} regent", release.target), &values).await.unwrap();
    let leader = release.start().await;
    release.shows("deployment/regent", ".spec.replicas", |count| count == "3").await;
    release.shows("poddisruptionbudget/lone", ".status.currentHealthy", |count| count == "1").await;
    assert!(!release.may("list secrets").await && !release.may("delete pods").await);
    release.stop(leader).await;
}

#[tokio::test]
#[ignore = "needs helm"]
async fn all_controllers_work_under_stocks_lease_with_the_keys() {
    let release = Release::install(in_place_of_stock()).await;
    let leader = release.start().await;
    is_fenced(&leader).await;
    release.cluster.kubectl("kube-system").run("get lease kube-controller-manager").await;
    release.shows("deployment/regent", ".status.readyReplicas", |count| count == "2").await;

    release.kubectl.run("create serviceaccount legacy").await;
    let metadata = json!({"name": "legacy", "annotations": {"kubernetes.io/service-account.name": "legacy"}});
    let kind = "kubernetes.io/service-account-token";
    release
        .kubectl
        .apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": kind}))
        .await;
    release.shows("secret/legacy", ".data.token", |token| !token.is_empty()).await;
    release.kubectl.run("delete serviceaccount legacy").await;
    release.shows("secrets", ".items[*].metadata.name", |names| !names.contains("legacy")).await;
    release.kubectl.run("delete deployment regent").await;
    release.shows("pods", ".items[*].metadata.name", str::is_empty).await;
    release.stop(leader).await;
}
