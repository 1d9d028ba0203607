//! DaemonSets, each on nodes of its own.

use regent::sandbox::PodBehavior::{Failing, Unready};
use serde_json::{Value, json};

use crate::differential::manifests::{With, behaving, daemon, guest_node, image, metadata, pod_spec, spec};
use crate::differential::{Scenario, World};
use crate::harness::{eventually, holds};

const SET: &str = "DaemonSet/web";

async fn scenario(name: &str, nodes: &[&str], set: Value) -> Scenario {
    let mut s = Scenario::new(name).await.comparing("apps/v1", "ControllerRevision");
    for node in nodes {
        s.create(guest_node(node)).await;
        taint(&s, node, Value::Null).await;
    }
    s.create(set).await;
    s
}

async fn taint(s: &Scenario, node: &str, taints: Value) {
    s.patch(&format!("Node/guest-{{ns}}-{node}"), spec(json!({"taints": taints}))).await;
}

fn runs(images: &'static [&'static str], ready: u64) -> impl Fn(&World) -> bool {
    move |w| w.images() == images && w.status(SET, "numberReady") == ready && w.is_observed(SET)
}

fn pace(unavailable: Value, surge: Value) -> Value {
    spec(json!({"updateStrategy": {"rollingUpdate": {"maxUnavailable": unavailable, "maxSurge": surge}}}))
}

fn unready(is_unready: bool) -> Value {
    spec(json!({"template": behaving(is_unready.then_some(Unready))}))
}

#[tokio::test]
async fn follows_selectors_and_affinity() {
    let term = |operator, values: &[&str]| json!({"matchExpressions": [{"key": "size", "operator": operator, "values": values}]});
    let required = json!({"nodeSelectorTerms": [term("Gt", &["5"]), term("In", &["tiny"])]});
    let affinity =
        json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}});
    let mut s = scenario("affinity", &["a", "b"], daemon().with(pod_spec(affinity))).await;
    s.checkpoint("nowhere", runs(&[], 0)).await;
    for (a, b, images) in [("6", "5", &["v1"][..]), ("6", "tiny", &["v1", "v1"]), ("big", "tiny", &["v1"])] {
        for (node, size) in [("a", a), ("b", b)] {
            s.patch(&format!("Node/guest-{{ns}}-{node}"), metadata(json!({"labels": {"size": size}}))).await;
        }
        s.checkpoint("relabelled", runs(images, images.len() as u64)).await;
    }
}

#[tokio::test]
async fn minds_taints_but_for_those_that_every_daemon_tolerates() {
    let of = |key, effect| json!([{"key": key, "effect": effect}]);
    let limited = json!({"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5});
    let own = json!({"hostNetwork": true, "tolerations": [limited, {"key": "mine", "operator": "Exists"}]});
    let mut s = scenario("taints", &["a", "b", "c"], daemon().with(pod_spec(own))).await;
    s.checkpoint("everywhere", runs(&["v1", "v1", "v1"], 3)).await;

    taint(&s, "a", of("node.kubernetes.io/not-ready", "NoExecute")).await;
    taint(&s, "b", of("other", "NoSchedule")).await;
    taint(&s, "c", of("other", "NoExecute")).await;
    s.checkpoint("tainted", |w| runs(&["v1", "v1"], 1)(w) && w.status(SET, "numberMisscheduled") == 1).await;
    taint(&s, "b", of("mine", "NoExecute")).await;
    taint(&s, "c", of("node.kubernetes.io/network-unavailable", "NoSchedule")).await;
    s.checkpoint("tolerated", runs(&["v1", "v1", "v1"], 3)).await;
}

// Stock picks nodes at random, so the middle of a rollout is compared by its counts alone.

#[tokio::test]
async fn rolls_within_max_unavailable_and_back_with_undo() {
    let mut s = scenario("unavailable", &["a", "b", "c"], daemon().with(pace(json!("34%"), json!(0)))).await;
    s.checkpoint("created", runs(&["v1", "v1", "v1"], 3)).await;
    s.patch(SET, image("v2").with(unready(true))).await;
    s.pass("two are stuck", runs(&["v1", "v2", "v2"], 1)).await;
    s.patch(SET, image("v3").with(unready(false))).await;
    s.checkpoint("rolled", |w| runs(&["v3", "v3", "v3"], 3)(w) && w.created("pods") == 8).await;

    s.kubectl("rollout undo daemonset/web --to-revision=1").await;
    s.checkpoint("undone", |w| runs(&["v1", "v1", "v1"], 3)(w) && w.count("ControllerRevision") == 3).await;
    assert!(s.kubectl("rollout history daemonset/web").await.contains("\n4 "));
    s.patch(SET, spec(json!({"revisionHistoryLimit": 1}))).await;
    s.checkpoint("pruned", |w| w.count("ControllerRevision") == 2).await;
}

#[tokio::test]
async fn surges_and_keeps_the_old_pod_until_the_new_one_is_available() {
    let mut s = scenario("surge", &["a", "b"], daemon().with(pace(json!(0), json!(1)))).await;
    s.checkpoint("created", runs(&["v1", "v1"], 2)).await;
    s.patch(SET, image("v2").with(unready(true))).await;
    // Which of two pods made in the same second a node's status goes by is down to their names.
    s.pass("one is starting", |w| w.images() == ["v1", "v1", "v2"]).await;
    s.patch_pods("pod-template-generation=2", 1, behaving(None)).await;
    s.pass("then the other", |w| w.images() == ["v1", "v2", "v2"]).await;
    s.patch_pods("pod-template-generation=2", 2, behaving(None)).await;
    s.checkpoint("rolled", |w| runs(&["v2", "v2"], 2)(w) && w.created("pods") == 4).await;
}

#[tokio::test]
async fn on_delete_replaces_only_what_is_deleted_or_has_ended() {
    let on_delete = json!({"updateStrategy": {"type": "OnDelete"}, "minReadySeconds": 2});
    let mut s = scenario("daemon-on-delete", &["a"], daemon().with(spec(on_delete))).await;
    let available = |images| move |w: &World| runs(images, 1)(w) && w.status(SET, "numberAvailable") == 1;
    s.checkpoint("created", available(&["v1"])).await;
    s.patch(SET, image("v2").with(spec(json!({"minReadySeconds": 0})))).await;
    s.checkpoint("untouched", available(&["v1"])).await;
    s.kubectl("delete pod --all --wait=false").await;
    s.checkpoint("replaced", available(&["v2"])).await;
    s.end_pods("app=web", 1, 0).await;
    s.checkpoint("succeeded", |w| available(&["v2"])(w) && w.has_event("SucceededDaemonPod")).await;
    s.end_pods("app=web", 1, 1).await;
    s.checkpoint("failed", |w| available(&["v2"])(w) && w.has_event("FailedDaemonPod")).await;
}

#[tokio::test]
async fn pods_that_keep_failing_are_replaced_ever_more_slowly() {
    let s =
        scenario("daemon-backoff", &["a"], daemon().with(spec(json!({"template": behaving(Some(Failing))}))))
            .await;
    for side in &s.sides {
        let creations = || side.cluster.pod_creations(&s.namespace);
        eventually("there have been four pods", async || holds!(creations().len() >= 4)).await;
        let times: Vec<_> = creations().iter().map(|event| event.received).collect();
        // No pause before the first deletion, then one second and two. A slow machine only adds to them.
        assert!(times[3].duration_since(times[0]).as_secs() >= 3, "{times:?}");
    }
    s.kubectl("delete daemonset web --wait=false").await;
}
