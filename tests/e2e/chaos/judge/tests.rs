//! The judge's boundaries, on logs that are written out here. Times are in milliseconds.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Outcome, Overlap, Verdict};

fn event([received, answered]: [i64; 2], source: u8, code: u16) -> Value {
    let time = |milliseconds| Timestamp::from_millisecond(milliseconds).unwrap();
    let message = if code == 403 { "denied request: the term of this write is over" } else { "" };
    json!({
        "stage": "ResponseComplete", "verb": "create", "requestURI": "/", "user": {},
        "objectRef": {"resource": "pods"}, "sourceIPs": [format!("127.0.0.{source}")],
        "requestReceivedTimestamp": time(received), "stageTimestamp": time(answered),
        "responseStatus": {"code": code, "message": message},
    })
}

fn stamped(mut event: Value, holder: &str, term: u64) -> Value {
    event["impersonatedUser"] =
        json!({"extra": {"regent-holder": [holder], "regent-term": [term.to_string()]}});
    event
}

fn claim(times: [i64; 2], source: u8, holder: &str, version: u64) -> Value {
    let mut event = event(times, source, 200);
    event["objectRef"] =
        json!({"resource": "leases", "namespace": "kube-system", "name": "kube-controller-manager"});
    event["responseObject"] =
        json!({"metadata": {"resourceVersion": version.to_string()}, "spec": {"holderIdentity": holder}});
    event
}

fn probe(answered: i64, version: u64) -> Value {
    stamped(event([answered - 1, answered], 1, 403), "probe", version)
}

fn old_write(times: [i64; 2], code: u16) -> Value {
    stamped(event(times, 2, code), "old", 10)
}

/// The outcomes in one server's `log`, while on another `old` leads from version 10, and `new` from 20 at 100.
fn outcomes(log: &[Value]) -> Vec<Outcome> {
    let other = [claim([0, 1], 2, "old", 10), claim([98, 100], 3, "new", 20), probe(101, 20)];
    let logs = [&other, log].map(|log| serde_json::from_value(log.into()).unwrap());
    Verdict::of_events(&logs).counts.into_keys().map(|(_, outcome)| outcome).collect()
}

#[test]
fn a_committed_write_is_judged_by_when_its_own_server_received_it() {
    for (times, outcome) in [
        ([90, 97], Outcome::Rightful),
        ([90, 120], Outcome::InFlight),
        ([109, 120], Outcome::Lagging),
        ([111, 120], Outcome::Violation),
    ] {
        for write in [old_write(times, 201), event(times, 2, 201)] {
            assert_eq!(outcomes(&[probe(50, 19), probe(110, 20), write]), [outcome], "{times:?}");
        }
    }
}

#[test]
fn a_restarted_server_has_seen_nothing_until_it_refuses() {
    assert_eq!(outcomes(&[old_write([500, 501], 201), probe(600, 20)]), [Outcome::Starting]);
}

#[test]
fn refusing_one_write_of_a_term_binds_the_server_for_the_rest() {
    let log = [old_write([102, 103], 403), old_write([104, 105], 201)];
    assert_eq!(outcomes(&log), [Outcome::Violation, Outcome::Refused]);
}

#[test]
fn the_new_term_is_rightful_and_a_process_that_never_led_is_not() {
    assert_eq!(
        outcomes(&[probe(110, 25), stamped(event([120, 121], 3, 201), "new", 20)]),
        [Outcome::Rightful]
    );
    assert_eq!(outcomes(&[event([120, 121], 4, 201)]), [Outcome::Termless]);
}

#[test]
fn a_stale_write_that_failed_is_not_credited_to_the_fence() {
    let log = [old_write([120, 121], 409), old_write([120, 121], 504)];
    assert_eq!(outcomes(&log), [Outcome::Rejected, Outcome::Unknown]);
}

#[test]
fn a_lagging_commit_is_placed_by_the_successors_first_write() {
    let first = stamped(event([106, 107], 3, 201), "new", 20);
    let own = [
        claim([0, 1], 2, "old", 10),
        probe(50, 19),
        claim([98, 100], 3, "new", 20),
        old_write([101, 102], 201),
        first,
    ];
    let other = [probe(50, 19), old_write([108, 109], 201)];
    let logs = [&own[..], &other].map(|log| serde_json::from_value(log.into()).unwrap());
    let found = Vec::from_iter(Verdict::of_events(&logs).lagging);
    assert_eq!(found, [(Overlap::OnItsServerBeforeItBegan, 1), (Overlap::ElsewhereAfterItBegan, 1)]);
}
