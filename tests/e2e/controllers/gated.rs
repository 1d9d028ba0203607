//! Controllers and caches that run only with a feature gate, where stock 1.34 cannot be compared with.

use std::time::Duration;

use regent::sandbox::{ControlPlane, User};
use serde_json::{Value, json};

use super::releases::pose_as;
use super::stage::reaches;
use crate::differential::cluster_manifests::{devices, placed, quota};
use crate::differential::manifests::{With, metadata, object, spec, widget_definition};
use crate::differential::{LATER_APIS, LATER_GATES, Side, World};
use crate::harness::{Auth, Cluster, Fault, Match, eventually, holds, throughout};

async fn with_gates(more: &str) -> Cluster {
    Cluster::start(
        ControlPlane::builder().api_server_flag(format!("{LATER_GATES},{more}")).api_server_flag(LATER_APIS),
    )
    .await
}

#[tokio::test]
async fn a_feature_costs_no_request_until_its_release_comes_and_an_older_fence_stays_live() {
    let cluster = with_gates("DRAExtendedResource=true").await;
    let (proxy, namespace) = (cluster.proxy(), cluster.inhabitable("extended").await);
    let older =
        include_str!("../../../manifests/fence.yaml").lines().filter(|line| !line.contains("device-taint"));
    cluster.kubectl("kube-system").apply(Vec::from_iter(older).join("\n")).await;
    // Newer at first, since only a step down counts at once.
    let newer = pose_as::<36>(&proxy);
    let launch =
        || cluster.regent().via(&proxy).flag("--controllers=resourcequota,device-taint-eviction-controller");
    let leader = launch().start().await;
    leader.logged("controller started controller=\"device-taint-eviction-controller\"").await;
    leader.fence_is("live").await;

    let mut side = Side::new(&cluster, &namespace, &[]);
    side.create(object("DeviceClass", "gpu").with(spec(json!({"extendedResourceName": "example.com/gpu"}))))
        .await;
    side.create(object("ResourceClaim", "gpu").with(spec(devices()))).await;
    let names = ["requests.example.com/gpu", "requests.deviceclass.resource.kubernetes.io/gpu"];
    side.create(quota("all", &names, json!({}))).await;
    let used = |w: &World| names.map(|name| w.get("ResourceQuota/all")["status"]["used"][name].clone());
    reaches(&mut side, "the claim is charged under both names", |w| used(w) == ["2", "2"]).await;

    let standby = launch().start().await;
    let lists = async || {
        Ok(standby.get("/status", Auth::Certificate(User::admin())).await?.body.contains("device-taint"))
    };
    eventually("the standby has the controller", async || holds!(lists().await.is_ok_and(|it: bool| it)))
        .await;
    newer.release();
    leader.signal(regent::sandbox::Signal::Terminate);
    reaches(&mut side, "1.34 charges no claim", |w| used(w)[0] == "0").await;
    let requests =
        || ["/resourceslices", "/deviceclasses"].map(|path| proxy.seen(&Match::any().path(path)).len());
    let before = requests();
    // Any watch that is left would be opened again.
    proxy.close_connections();
    throughout(Duration::from_secs(3), "the feature's caches are idle", async || {
        let is_listed: crate::harness::Check<bool> = lists().await;
        holds!(requests() == before && !is_listed?)
    })
    .await;
    standby.passes("/readyz").await;
    side.create(
        placed("user", "guest-a")
            .with(spec(json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]}))),
    )
    .await;
    let queue = [("name", "device-taint-eviction-controller")];
    throughout(Duration::from_secs(2), "no key waits for the idle controller", async || {
        holds!(standby.metric("workqueue_longest_running_processor_seconds", &queue).await? < 1.)
    })
    .await;
}

#[tokio::test]
async fn nothing_is_evicted_for_a_taint_that_only_a_cache_has_and_old_certificate_requests_go() {
    fn mislead(slice: &mut Value) {
        if slice["spec"].is_object() {
            slice["spec"]["devices"][0]["taints"] =
                json!([{"key": "broken", "effect": "NoExecute", "timeAdded": "2020-01-01T00:00:00Z"}]);
        }
    }
    let cluster = with_gates("PodCertificateRequest=true").await;
    let (proxy, namespace) = (cluster.proxy(), cluster.inhabitable("gated").await);
    let mut side = Side::new(&cluster, &namespace, &[]);
    proxy.inject(Match::watch("/resourceslices"), Fault::EditObjects(mislead));
    let gates = format!("{LATER_GATES},PodCertificateRequest=true");
    let leader = cluster.regent().via(&proxy).flags([&*gates, "--leader-elect=false"]).start().await;
    leader.logged("controller started controller=\"device-taint-eviction-controller\"").await;

    let pool = json!({"name": "a", "generation": 1, "resourceSliceCount": 1});
    let slice = json!({"driver": "example.com", "pool": pool, "allNodes": true, "devices": [{"name": "b"}]});
    side.create(object("ResourceSlice", "a").with(spec(slice))).await;
    let rule = json!({"deviceSelector": {"deviceClassName": "gpu"}, "taint": {"key": "broken", "effect": "NoExecute"}});
    side.create(object("DeviceTaintRule", "a").with(spec(rule))).await;
    cluster.reports("default", "UnsupportedSelector").await;
    side.create(object("ResourceClaim", "gpu").with(spec(devices()))).await;
    side.patch(
        "ResourceClaim/gpu",
        "status",
        &json!({"status": crate::differential::cluster_manifests::allocated()}),
    )
    .await;
    let wanted = json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]});
    side.create(placed("user", "guest-a").with(spec(wanted))).await;
    let reads = Match::request(http::Method::GET, "/resourceslices/a");
    eventually("it has asked again", async || holds!(proxy.seen(&reads).len() >= 3)).await;
    assert_eq!(side.observe().await.get("Pod/user")["metadata"]["deletionTimestamp"], Value::Null);

    for (name, minutes) in [("old", 16), ("new", 10)] {
        let made = jiff::Timestamp::now() - jiff::SignedDuration::from_mins(minutes);
        let own = json!({"namespace": namespace, "uid": name, "creationTimestamp": made});
        let request = object("PodCertificateRequest", name).with(metadata(own));
        cluster.store(&format!("podcertificaterequests/{namespace}/{name}"), &request).await;
    }
    eventually("only the new request is left", async || {
        let left = side.kubectl.run("get podcertificaterequests --output=name").await;
        holds!(left.trim().ends_with("/new") && left.lines().count() == 1, "{left}")
    })
    .await;

    side.kubectl.apply(widget_definition()).await;
    let policy = crate::differential::cluster_manifests::admission_policy();
    let rules = json!([{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["widgets"]}]);
    side.create(policy.with(spec(
        json!({"matchConstraints": {"resourceRules": rules}, "validations": [{"expression": "false"}]}),
    )))
    .await;
    let binding = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": "a"}});
    side.kubectl
        .apply(binding.with(spec(json!({"policyName": namespace, "validationActions": ["Deny"]}))))
        .await;
    eventually("Widgets are served", async || {
        holds!(
            side.kubectl
                .attempt(&["create", "--filename=-"], &object("Widget", "a").to_string())
                .await
                .success
        )
    })
    .await;
    eventually("the policy is enforced", async || {
        holds!(!side.kubectl.attempt(&["label", "widget/a", "a=b", "--dry-run=server"], "").await.success)
    })
    .await;
    let target = json!({"resource": {"group": "test.example.com", "version": "v1", "resource": "widgets"}});
    side.create(object("StorageVersionMigration", "a").with(spec(target))).await;
    reaches(&mut side, "a refused write fails the migration", |w| {
        !w.reason("StorageVersionMigration/a", "Failed").is_empty()
    })
    .await;
}
