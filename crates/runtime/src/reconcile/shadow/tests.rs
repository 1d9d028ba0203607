use bytes::Bytes;
use http::Request;
use serde_json::{Value, json};

use super::*;

fn write(method: &str, path: &str, body: Value) -> Request<Bytes> {
    Request::builder().method(method).uri(path).body(body.to_string().into()).unwrap()
}

fn pod(name: &str) -> Request<Bytes> {
    write("POST", "/api/v1/namespaces/shop/pods", json!({"metadata": {"name": name, "generateName": "web-"}}))
}

/// One reconcile, for writes that need no read to compare.
fn reconcile(shadow: &Shadow, diverted: Vec<Request<Bytes>>) -> Vec<String> {
    let (id, intents) = (("test".into(), "shop/web".into()), Intent::gather(diverted));
    shadow
        .due(&id, &intents)
        .into_iter()
        .for_each(|intent| shadow.judge(&id, intent, Verdict::Differs(Vec::new())));
    shadow.summary().writes.iter().map(ToString::to_string).collect()
}

#[tokio::test(start_paused = true)]
async fn a_write_is_reported_once_and_only_when_the_leader_has_stopped_making_progress() {
    let patience = Duration::from_secs(30);
    let shadow = Shadow::new(patience, &Registry::new()).unwrap();
    assert!(reconcile(&shadow, vec![pod("web-aaaaa"), pod("web-bbbbb"), pod("web-ccccc")]).is_empty());
    tokio::time::advance(patience).await;
    assert!(reconcile(&shadow, vec![pod("web-ddddd"), pod("web-fffff")]).is_empty());
    for _ in 0..2 {
        tokio::time::advance(patience).await;
        let report = reconcile(&shadow, vec![pod("web-ggggg"), pod("web-hhhhh")]);
        assert_eq!(report, ["create pods shop/web-* (2 times)"]);
    }
    assert_eq!((shadow.summary().reported, shadow.outstanding.get()), (2, 2));

    assert!(reconcile(&shadow, Vec::new()).is_empty());
    assert_eq!(
        shadow.summary().to_string(),
        "2 writes reported, of which 0 are still needed; 1 overtaken by the leader; 0 pending"
    );
    assert!(shadow.state.lock().keys.is_empty() && shadow.outstanding.get() == 0);
}

#[test]
fn a_diff_names_what_changes_and_shows_no_secret() {
    let ready = |status, time| json!({"type": "Ready", "status": status, "lastTransitionTime": time});
    let old = json!({
        "metadata": {"resourceVersion": "1", "managedFields": [{"manager": "x"}]},
        "data": {"token": "old secret"},
        "status": {"replicas": 3, "conditions": [{"type": "Other"}, ready("True", "2026-01-01T00:00:00Z")]},
    });
    let new = json!({
        "kind": "Thing",
        "metadata": {"resourceVersion": "1"},
        "data": {"token": "new secret"},
        "spec": {"template": {"env": [{"value": "password"}]}},
        "status": {"readyReplicas": 0, "conditions": [ready("False", "2026-01-02T00:00:00Z"), {"type": "Other"}]},
    });
    assert_eq!(
        diff::changes(&old, &new),
        [
            "data.token: <hidden> -> <hidden>",
            "spec.template.env[0].value: <hidden>",
            "status.conditions[Ready].lastTransitionTime: <time> -> <time>",
            r#"status.conditions[Ready].status: "True" -> "False""#,
            "status.replicas: 3 -> none",
        ]
    );
    let many = diff::shorten(diff::changes(&Value::Null, &json!({"list": (1..=20).collect::<Vec<_>>()})));
    assert_eq!((many.len(), many[7].as_str()), (8, "and 13 more"));
}
