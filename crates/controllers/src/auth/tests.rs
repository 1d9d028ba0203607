use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use regent_runtime::view::Metadata;
use serde_json::{Value, json};

use super::legacy::{Step, mentions, step};
use super::{aggregation, bootstrap};
use crate::sample::{NOW, ago, decode, with};

#[test]
fn only_a_live_and_well_formed_token_signs() {
    let data = BTreeMap::from(
        [("kubeconfig", "a"), ("jws-kubeconfig-gone00", "b")]
            .map(|(key, it)| (key.to_owned(), it.to_owned())),
    );
    for (changes, signs) in [
        (json!({}), true),
        (json!({"expiration": ago(-1)}), true),
        (json!({"expiration": "9999-12-31T23:59:59Z"}), true),
        (json!({"expiration": NOW}), false),
        (json!({"expiration": "soon"}), false),
        (json!({"token-id": "other0"}), false),
        (json!({"token-secret": ""}), false),
        (json!({"usage-bootstrap-signing": "false"}), false),
    ] {
        let fields = with(
            json!({"token-id": "abc123", "token-secret": "s", "usage-bootstrap-signing": "true"}),
            changes.clone(),
        );
        let encoded = fields
            .as_object()
            .unwrap()
            .iter()
            .map(|(key, it)| (key, BASE64_STANDARD.encode(it.as_str().unwrap())));
        let token: bootstrap::Token = decode(
            json!({"metadata": {"name": "bootstrap-token-abc123"}, "data": Value::from_iter(encoded)}),
        );
        assert_eq!(
            token.expiry.is_some_and(|it| it <= NOW),
            changes["expiration"] == json!(NOW),
            "{changes}"
        );
        let names = Vec::from_iter(bootstrap::signed(&data, &[Arc::new(token)], NOW).into_keys());
        assert_eq!(names, ["jws-kubeconfig-abc123", "kubeconfig"][usize::from(!signs)..], "{changes}");
    }
}

#[test]
fn an_unused_token_is_marked_and_goes_a_period_later() {
    let (cutoff, old) = ("2026-06-01T12:00:00Z".parse().unwrap(), "2020-01-01T00:00:00Z");
    for (created, used, invalid, expected) in [
        (old, None, None, Some(Step::Invalidate)),
        (old, Some("2026-05-31"), Some("nonsense"), Some(Step::Invalidate)),
        (old, Some("2026-06-01"), Some("2020-01-01"), None),
        (old, Some("nonsense"), None, None),
        ("2026-06-01T12:00:00Z", None, None, None),
        (old, None, Some("2026-06-01"), None),
        (old, None, Some("2026-05-31"), Some(Step::Delete)),
    ] {
        let labels = [("last-used", used), ("invalid-since", invalid)]
            .into_iter()
            .filter_map(|(name, day)| Some((format!("kubernetes.io/legacy-token-{name}"), day?)));
        let Metadata(secret) =
            decode(json!({"metadata": {"creationTimestamp": created, "labels": Value::from_iter(labels)}}));
        assert_eq!(step(&secret, cutoff), expected, "{created} {used:?} {invalid:?}");
    }
    let spec = json!({"containers": [{"env": [{"valueFrom": {"secretKeyRef": {"name": "token"}}}]}]});
    assert!(mentions(&spec, "token") && !mentions(&spec, "other"));
}

#[test]
fn rules_are_gathered_by_selector_and_name_and_never_from_the_role_itself() {
    let role = |name, verbs: &[&str], more| {
        let rules = Value::from_iter(verbs.iter().map(|verb| json!({"verbs": [verb]})));
        Arc::new(decode::<aggregation::Role>(with(
            json!({"metadata": {"name": name, "labels": {"name": name}}, "rules": rules}),
            more,
        )))
    };
    let whole = role(
        "whole",
        &["stale"],
        json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"name": "c"}}, {}]}}),
    );
    let all = vec![
        role("b", &["b", "a"], json!({})),
        role("a", &["a"], json!({})),
        role("c", &["c"], json!({})),
        whole.clone(),
    ];
    assert_eq!(
        Vec::from_iter(aggregation::rules(&whole, all).into_iter().flat_map(|rule| rule.verbs)),
        ["c", "a", "b"]
    );
}

#[test]
fn with_nothing_to_gather_only_gathered_rules_are_revoked() {
    for (managers, operator, is_emptied) in [
        (&["kube-controller-manager"][..], "Exists", true),
        (&["clusterrole-aggregation-controller"], "Exists", true),
        (&["kubectl"], "Exists", false),
        (&["kubectl", "clusterrole-aggregation-controller"], "Exists", false),
        (&[], "Exists", false),
        (&["kube-controller-manager"], "Like", false),
    ] {
        let fields =
            Value::from_iter(managers.iter().map(|it| json!({"manager": it, "fieldsV1": {"f:rules": {}}})));
        let selectors = json!([{"matchExpressions": [{"key": "part", "operator": operator}]}]);
        let role = decode(json!({
            "metadata": {"managedFields": fields}, "rules": [{"verbs": ["get"]}], "aggregationRule": {"clusterRoleSelectors": selectors},
        }));
        assert_eq!(
            aggregation::revised(&role, Vec::new()),
            is_emptied.then(Vec::new),
            "{managers:?} {operator}"
        );
    }
}
