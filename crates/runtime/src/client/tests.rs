use std::time::Duration;

use futures::FutureExt;
use http::Method;
use regent_base::lifecycle::Moment;

use super::credentials::bearer;
use super::journal::{self, Effect, Pending, WriteObserver};
use super::{Gate, Passage, Resource};

fn in_an_hour() -> Moment {
    Moment::now() + Duration::from_secs(3600)
}

#[test]
fn the_gate_is_open_only_during_the_term() {
    let gate = Gate::default();
    assert!(!gate.is_open());
    gate.renew(in_an_hour(), in_an_hour());
    assert!(gate.is_open());
    gate.close();
    gate.renew(in_an_hour(), in_an_hour());
    assert!(!gate.is_open());
}

#[test]
fn a_deadline_that_has_passed_is_never_extended() {
    let gate = Gate::default();
    gate.renew(Moment::now(), Moment::now());
    gate.renew(in_an_hour(), in_an_hour());
    assert!(!gate.is_open());
}

#[test]
fn a_pause_lasts_until_a_renewal_or_the_end_of_the_term() {
    let renew = |gate: &Gate| gate.renew(in_an_hour(), in_an_hour());
    for (end, passage) in [(renew as fn(&Gate), Passage::Open), (Gate::close, Passage::Shut)] {
        let gate = Gate::default();
        gate.renew(Moment::now(), in_an_hour());
        let mut unpaused = Box::pin(gate.unpaused());
        assert_eq!(((&mut unpaused).now_or_never(), gate.passage()), (None, Passage::Paused));
        end(&gate);
        assert_eq!((unpaused.now_or_never(), gate.passage()), (Some(passage), passage));
    }
}

#[test]
fn names_stay_text_in_paths_and_selectors() {
    let roles = Resource::new("rbac.authorization.k8s.io", "v1", "roles", "Role");
    let base = "/apis/rbac.authorization.k8s.io/v1/namespaces/ns/roles";
    assert_eq!(roles.object("ns", "a?b#c/d").as_str(), format!("{base}/a%3Fb%23c%2Fd"));
    assert_eq!(
        roles.collection("ns").named("a,b=c&d").query("limit", "1").as_str(),
        format!("{base}?fieldSelector=metadata.name%3Da%5C%2Cb%5C%3Dc%26d&limit=1")
    );
}

#[test]
fn a_path_names_its_resource() {
    for (path, expected) in [
        ("/api/v1/namespaces/ns/pods", Some(("", "pods"))),
        ("/api/v1/namespaces/ns/pods/p/status", Some(("", "pods"))),
        ("/api/v1/namespaces/ns", Some(("", "namespaces"))),
        ("/api/v1/namespaces/ns/finalize", Some(("", "namespaces"))),
        ("/api/v1/nodes/n/status", Some(("", "nodes"))),
        ("/apis/apps/v1/namespaces/ns/replicasets/r", Some(("apps", "replicasets"))),
        ("/healthz", None),
    ] {
        let address = super::Address::parse(path);
        assert_eq!(address.as_ref().map(|it| (&*it.group, &*it.plural)), expected, "{path}");
    }
}

#[tokio::test]
async fn the_journal_keeps_what_answers_show() {
    let observer: WriteObserver = std::sync::Arc::new(|_, _| Vec::new());
    let path = Resource::new("", "v1", "pods", "Pod").object("ns", "p");
    let write = |method, body: &'static str| super::request(method, &path, body).unwrap();
    let answered = |method, body, answer: &str| {
        Pending::new(Gate::default().unanswered().begin(), &observer, &write(method, body))
            .succeeded(answer.as_bytes())
    };
    let ((), entries) = journal::keep(async {
        answered(Method::PUT, "", r#"{"metadata":{"resourceVersion":"12"}}"#);
        answered(Method::PUT, "", r#"{"metadata":{"resourceVersion":"9"}}"#);
        answered(Method::DELETE, "", r#"{"kind":"Pod","metadata":{"uid":"a"}}"#);
        answered(Method::DELETE, "", r#"{"kind":"Status","metadata":{},"details":{"uid":"b"}}"#);
        answered(Method::DELETE, r#"{"dryRun":["All"]}"#, r#"{"kind":"Pod","metadata":{"uid":"c"}}"#);
        answered(Method::DELETE, "", r#"{"metadata":{},"items":[{"metadata":{"uid":"d"}}]}"#);
        Pending::new(Gate::default().unanswered().begin(), &observer, &write(Method::POST, ""))
            .had_no_effect();
        drop(Pending::new(Gate::default().unanswered().begin(), &observer, &write(Method::POST, "")));
    })
    .await;
    let effects: Vec<_> = entries.into_iter().map(|entry| entry.effect).collect();
    let deleted = |uid: &str| Effect::Deleted(uid.into());
    assert_eq!(effects, [Effect::Stored(12), deleted("a"), deleted("b"), deleted("d"), Effect::Unknown]);
}

#[test]
fn a_damaged_token_is_refused() {
    assert_eq!(bearer(b"eyJa.b.c\n").unwrap(), "Bearer eyJa.b.c");
    for damaged in [&b" \n"[..], b"eyJa.b", b"eyJa.b.", b"a\nb"] {
        assert!(bearer(damaged).is_err());
    }
}
