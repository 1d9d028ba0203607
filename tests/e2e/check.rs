//! `regent check`, beside stock.

use std::process::Command;

use regent::sandbox::{ControlPlane, File, User};
use serde_json::{Value, json};

use crate::differential::cluster_manifests::{attaching_node, attributes_class, quota, volume};
use crate::differential::in_tree_manifests::{ebs, iscsi, listed, using};
use crate::differential::manifests::{With, held, metadata, object, spec, workload};
use crate::differential::{Side, text};
use crate::harness::{Auth, Cluster, Launch, Shadow, eventually, holds};

const QUICK: &str = "--shadow-patience=2s";

struct Answer {
    code: Option<i32>,
    findings: Vec<Value>,
}

impl Answer {
    async fn of(launch: Launch<'_>) -> Self {
        let check = launch.subcommand("check").flags(["--output=json", QUICK]).start().await;
        let code = check.exit_code().await;
        let answer: Value = serde_json::from_str(&check.log()).unwrap_or_else(|_| panic!("{}", check.log()));
        assert_eq!(answer["blocked"], code == Some(1));
        Self { code, findings: answer["findings"].as_array().unwrap().clone() }
    }

    /// Such as `blocker flags`, for each finding but those that are fine.
    fn outline(&self) -> Vec<String> {
        let grave = self.findings.iter().filter(|it| it["severity"] != "fine");
        let described = grave.inspect(|it| assert_ne!(it["remedy"], "", "{it}"));
        described.map(|it| format!("{} {}", text(&it["severity"]), text(&it["topic"]))).collect()
    }

    #[track_caller]
    fn is(&self, code: i32, outline: &[&str]) -> &Self {
        assert!(
            self.code == Some(code) && self.outline() == outline,
            "{:?} {:#}",
            self.code,
            json!(self.findings)
        );
        self
    }

    #[track_caller]
    fn names(&self, severity: &str, object: &str) -> &Self {
        let has = |it: &Value| it["severity"] == severity && it["objects"].to_string().contains(object);
        assert!(self.findings.iter().any(has), "no {severity} names {object}: {:#}", json!(self.findings));
        self
    }
}

/// What a kubelet would show of a static pod.
fn mirror(arguments: Vec<String>) -> Value {
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": "guest-{ns}-a", "controller": true});
    let own = json!({"namespace": "kube-system", "ownerReferences": [owner], "annotations": {"kubernetes.io/config.mirror": "a"}});
    let command = [
        "/go-runner",
        "--log-file=/var/log/kube-controller-manager.log",
        "/usr/local/bin/kube-controller-manager",
    ];
    let container = json!({"name": "manager", "image": "v1", "command": command, "args": arguments});
    object("Pod", "manager")
        .with(metadata(own))
        .with(spec(json!({"nodeName": "guest-{ns}-a", "containers": [container]})))
}

#[tokio::test]
async fn it_names_what_would_break_and_nothing_else_and_a_shadow_says_the_same() {
    let cluster = Cluster::dedicated().await;
    let controllers = "--controllers=-nodelifecycle,*,bootstrapsigner,tokencleaner";
    let stock = cluster.stock().flags([
        controllers,
        "--leader-elect-lease-duration=10m",
        "--leader-elect-renew-deadline=9m",
    ]);
    let regent = || cluster.regent().flag(controllers);
    let _stock = stock.start().await;
    let namespace = cluster.inhabitable("check").await;
    let mut side =
        Side::new(&cluster, &namespace, &[("v1", "Event"), ("storage.k8s.io/v1", "VolumeAttachment")]);
    side.create(attaching_node("a")).await;
    side.create(using("user", "a", [ebs("a"), iscsi("a")])).await;
    side.create(quota("none", &[], json!({"hard": {"pods": "1"}}))).await;
    side.kubectl.run("wait --for=jsonpath={.status.used.pods}=1 --timeout=90s resourcequota/none").await;
    side.create(workload("ReplicaSet", 2)).await;
    let doomed = cluster.namespace("doomed").await;
    cluster.kubectl(&doomed).apply(object("ConfigMap", "held").with(held())).await;
    side.kubectl.run(&format!("delete namespace {doomed} --wait=false")).await;
    eventually("stock has done what it can", async || {
        let (w, held) =
            (side.observe().await, side.kubectl.run(&format!("get namespace {doomed} -o json")).await);
        holds!(
            w.has_event("FailedCreate")
                && listed(&w) == [1]
                && w.count("VolumeAttachment") == 1
                && held.contains("SomeFinalizersRemain")
        )
    })
    .await;

    // Without a static pod, only the cluster's state tells of stock's flags.
    let answer = Answer::of(regent().without("--allocate-node-cidrs")).await;
    answer.is(1, &["blocker flags", "warning fence", "unchecked flags"]).names("blocker", "(10.244.0.0/24)");
    let remedy = text(&answer.findings[1]["remedy"]).split('`').nth(1).unwrap();
    cluster.paste(remedy).await;

    side.create(mirror(stock.arguments())).await;
    let mut offset = cluster.audit_end();
    Answer::of(regent()).await.is(0, &[]);
    let mut writes = cluster.audit_since(&mut offset, "regent");
    writes.retain(|it| {
        it.user_agent.contains("regent") && it.is_write() && !it.object.resource.ends_with("reviews")
    });
    assert!(writes.is_empty(), "{writes:#?}");

    let gone = json!({"apiVersion": "apps/v1beta2", "kind": "Deployment", "name": "old", "uid": "gone"});
    side.create(object("ConfigMap", "leftover").with(metadata(json!({"ownerReferences": [gone]})))).await;
    side.create(volume("flex", "1Gi").with(spec(json!({"csi": null, "flexVolume": {"driver": "a/b"}}))))
        .await;
    let flags = [
        "--terminated-pod-gc-threshold=7",
        "--controllers=-ttl,-nodelifecycle,*,bootstrapsigner,tokencleaner",
    ];
    let answer = Answer::of(regent().flags(flags).without("--allocate-node-cidrs")).await;
    answer
        .is(1, &["blocker flags", "blocker flags", "blocker deletions", "warning flags", "warning objects"])
        .names("blocker", &format!("configmaps {namespace}/leftover"))
        .names("blocker", "--allocate-node-cidrs: true there, false here")
        .names("blocker", "ttl-controller")
        .names("warning", "--terminated-pod-gc-threshold: 12500 there, 7 here")
        .names("warning", &format!("persistentvolumes {namespace}-flex"));

    let unsigned = regent().without("--cluster-signing-cert-file").without("--cluster-signing-key-file");
    let one_signer = [("cert", File::CaCertificate), ("key", File::CaKey)].map(|(kind, file)| {
        format!("--cluster-signing-kubelet-serving-{kind}-file={}", cluster.path(file).display())
    });
    Answer::of(unsigned.flags(one_signer).flag("--leader-elect=false"))
        .await
        .names("blocker", "--cluster-signing-key-file: set there")
        .names("blocker", "job-controller");

    let shadow = Shadow::start(&cluster, "2s", &[flags[0], flags[1], "--allocate-node-cidrs=false"]).await;
    eventually("the shadow has the same findings", async || {
        let status: Value =
            serde_json::from_str(&shadow.0.get("/status", Auth::Certificate(User::admin())).await?.body)?;
        let shown = status["findings"].as_array().ok_or("it has none")?;
        holds!(answer.findings.iter().all(|it| it["severity"] == "fine" || shown.contains(it)), "{status:#}")
    })
    .await;
    let writes = shadow.summary().await.unwrap().writes;
    assert!(matches!(&writes[..], [only] if only.object.ends_with("/leftover")), "{writes:#?}");
    shadow.0.logged("check: blocker: Regent would delete").await;
    let table = cluster.paste(&format!("regent status --url=https://{}", shadow.0.port().address())).await;
    assert!(
        table.contains("--allocate-node-cidrs: true there, false here") && table.contains("To do: "),
        "{table}"
    );

    let group = [
        "--leader-elect-resource-namespace=default",
        "--leader-elect-resource-name=own",
        "--controllers=ttl",
        "--use-service-account-credentials=false",
        "--fencing=required",
    ];
    Answer::of(cluster.regent().flags(group))
        .await
        .is(1, &["blocker flags", "blocker permissions", "blocker permissions", "blocker fence"])
        .names("blocker", "update leases.coordination.k8s.io own in default")
        .names("blocker", "patch nodes");
}

#[tokio::test]
async fn what_it_may_not_read_is_unchecked_and_never_fine() {
    let cluster = Cluster::shared().await;
    let nobody = cluster.regent().kubeconfig(cluster.kubeconfig(&User::named("nobody")).unwrap());
    let answer = Answer::of(nobody).await;
    answer.names("blocker", "list pods").names("unchecked", "pods");
    let fine = answer.findings.iter().filter(|it| it["severity"] == "fine");
    assert_eq!(Vec::from_iter(fine.map(|it| text(&it["topic"]))), ["release"]);

    let (proxy, flags) = (cluster.proxy(), ["--controllers=", "--leader-elect=false", QUICK]);
    let _newer = crate::controllers::pose_as::<99>(&proxy);
    let check = cluster.regent().via(&proxy).subcommand("check").flags(flags).start().await;
    assert_eq!(check.exit_code().await, Some(1));
    assert!(
        check.log().contains("Kubernetes 1.99, and Regent supports")
            && check.log().contains("Not safe to move."),
        "{}",
        check.log()
    );
}

#[tokio::test]
async fn on_1_33_a_controller_without_its_kinds_needs_no_role_and_blocks_only_if_they_are_in_use() {
    let flags = [
        "--emulated-version=1.33",
        "--feature-gates=VolumeAttributesClass=true",
        "--runtime-config=storage.k8s.io/v1beta1",
    ];
    let cluster = Cluster::start(
        flags.into_iter().fold(ControlPlane::builder(), |plane, flag| plane.api_server_flag(flag)),
    )
    .await;
    let regent = || {
        cluster
            .regent()
            .flag("--controllers=resourceclaim-controller,volumeattributesclass-protection-controller")
            .flag("--leader-elect-resource-name=own")
    };
    Answer::of(regent()).await.is(0, &["warning fence", "unchecked flags"]);
    let class = json!({"apiVersion": "storage.k8s.io/v1beta1", "metadata": {"name": "fast"}});
    cluster.kubectl("default").apply(attributes_class().with(class)).await;
    Answer::of(regent()).await.names("blocker", "volumeattributesclasses.storage.k8s.io fast");
}

#[test]
fn bad_flags_and_a_server_that_is_away_are_named() {
    let port = regent::sandbox::Port::reserve().unwrap();
    let away = format!("--master=https://{}", port.address());
    for (argument, code, words) in [
        ("-oyaml", 2, "use table or json"),
        ("--feature-gates=PodDeletoinCost=true", 2, "did you mean PodDeletionCost?"),
        (&away, 1, "cannot reach the API server"),
    ] {
        let output = Command::new(env!("CARGO_BIN_EXE_regent"))
            .env_clear()
            .args(["check", argument])
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(code) && said.contains(words), "{argument}: {said}");
    }
}
