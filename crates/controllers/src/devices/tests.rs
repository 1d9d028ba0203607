use serde_json::{Value, json};

use super::plan::{FINALIZER, Step, plan};
use super::view::DeviceClaim;
use crate::sample::{NOW, decode};

#[test]
fn devices_are_freed_with_the_last_pod_and_never_before_the_first() {
    for (pods, is_allocated, deleted, is_owner_done, expected) in [
        (&["alive"][..], true, None, false, "Rest"),
        (&["alive"], true, Some(NOW), true, "Rest"),
        (&["alive", "ended"], true, None, false, "1 reserved, allocated"),
        (&["ended"], true, None, false, "0 reserved, freed"),
        (&[], true, None, false, "Rest"),
        (&[], false, None, false, "Rest"),
        (&[], true, Some(NOW), false, "0 reserved, freed"),
        (&[], false, Some(NOW), true, "Unprotect"),
        (&[], false, None, true, "Delete"),
    ] {
        let reserved = Value::from_iter(pods.iter().map(|uid| json!({"resource": "pods", "uid": uid})));
        let status = json!({"reservedFor": reserved, "allocation": is_allocated.then(|| json!({}))});
        let claim = decode(
            json!({"metadata": {"finalizers": [FINALIZER], "deletionTimestamp": deleted}, "status": status}),
        );
        let step = match plan(&claim, &["ended".into()], is_owner_done) {
            Step::SetStatus(status, _) => format!(
                "{} reserved, {}",
                status.reserved_for.len(),
                status.allocation.map_or("freed", |_| "allocated")
            ),
            other => format!("{other:?}"),
        };
        assert_eq!(step, expected, "{pods:?} {is_allocated} {deleted:?}");
    }
}

#[test]
fn a_quota_is_charged_for_the_largest_alternative_of_each_request() {
    let of = |class, count| json!({"deviceClassName": class, "count": count});
    let requests = json!([{"exactly": of("a", 2)}, {"firstAvailable": [of("a", 1), of("a", 3), {"deviceClassName": "b", "allocationMode": "All"}]}]);
    let claim: DeviceClaim = decode(json!({"spec": {"devices": {"requests": requests}}}));
    assert_eq!(["a", "b", "c"].map(|class| claim.spec.devices.most_of(class)), [5, 32, 0]);
}
