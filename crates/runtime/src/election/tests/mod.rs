use std::time::Duration;

use regent_base::lifecycle::Moment;

use super::Election;
use super::machine::{Elector, Goal, LeaseSpec, Loss, Record, ReleaseOutcome, Reply, Request, Step};
use super::options::TimingError;

mod takeover;

const LEASE: Duration = Duration::from_secs(15);

fn at(seconds: f64) -> Moment {
    Moment::default() + Duration::from_secs_f64(100. + seconds)
}

fn record(version: u32, holder: &str, duration: u64) -> Record {
    let claim = LeaseSpec {
        holder: (!holder.is_empty()).then(|| holder.into()),
        duration: Duration::from_secs(duration),
        transitions: 0,
        renewed: version.to_string().into(),
    };
    Record { uid: "uid".into(), version: version.to_string().into(), claim, json: "".into() }
}

fn held(version: u32, holder: &str) -> Reply {
    Reply::Stored(record(version, holder, 15))
}

/// Stock's timing: 15 s, 10 s and 2 s.
fn candidate() -> Elector {
    let mut elector = Elector::new("us".into(), Election::new("ns", "lease").timing);
    elector.set_goal(Goal::Lead, at(0.));
    elector
}

/// Answers the request that is due at `seconds`, and returns it.
fn answer(elector: &mut Elector, seconds: f64, reply: Reply) -> Request {
    answer_late(elector, seconds, seconds, reply)
}

fn answer_late(elector: &mut Elector, sent: f64, answered: f64, reply: Reply) -> Request {
    match elector.step(at(sent)) {
        Step::Send { request, .. } => {
            elector.reply(&request, reply, at(sent), at(answered));
            request
        }
        other => panic!("no request is due at {sent} s: {other:?}"),
    }
}

/// Leads since 0 s, with version 1.
fn leader() -> Elector {
    let mut elector = candidate();
    answer(&mut elector, 0., Reply::Missing);
    assert_eq!(answer(&mut elector, 0., held(1, "us")), Request::Acquire(None, LEASE));
    elector
}

/// When a standby that reads `lease(now)` whenever it likes first tries to acquire, within a minute.
fn first_attempt(lease: impl Fn(Moment) -> Reply) -> Option<Moment> {
    first_attempt_of(candidate(), lease)
}

fn first_attempt_of(mut elector: Elector, lease: impl Fn(Moment) -> Reply) -> Option<Moment> {
    let mut now = at(0.);
    while now < at(60.) {
        match elector.step(now) {
            Step::Send { request: Request::Read, .. } => elector.reply(&Request::Read, lease(now), now, now),
            Step::Send { .. } => return Some(now),
            Step::WaitUntil(due) => now = due,
            other => panic!("a standby has nothing to lose: {other:?}"),
        }
    }
    None
}

#[test]
fn standby_never_takes_a_lease_that_is_being_renewed() {
    assert_eq!(first_attempt(|now| held(now.since(at(0.)).as_secs() as u32, "rival")), None);
}

#[test]
fn standby_waits_out_the_duration_in_the_record_from_when_it_saw_it() {
    assert_eq!(first_attempt(|_| Reply::Stored(record(1, "rival", 41))), Some(at(41.)));
}

#[test]
fn standby_takes_a_released_lease_at_once() {
    let lease = |now| if now < at(4.) { held(1, "rival") } else { Reply::Stored(record(2, "", 1)) };
    assert_eq!(first_attempt(lease), Some(at(4.)));
}

#[test]
fn standby_waits_out_a_term_whose_record_was_tampered_with() {
    for tampered in [Reply::Missing, held(2, ""), Reply::Stored(record(2, "other", 1))] {
        let lease = |now| if now < at(4.) { held(1, "rival") } else { tampered.clone() };
        assert_eq!(first_attempt(lease), Some(at(15.)), "{tampered:?}");
    }
}

#[test]
fn standby_waits_out_a_term_when_a_restore_brings_an_earlier_release_back() {
    let mut later = record(9, "rival", 15);
    later.claim.transitions = 1;
    let lease = |now| Reply::Stored(if now < at(4.) { later.clone() } else { record(2, "", 1) });
    assert_eq!(first_attempt(lease), Some(at(15.)));
}

#[test]
fn an_observer_acquires_nothing() {
    let mut elector = candidate();
    elector.set_goal(Goal::Observe, at(0.));
    answer(&mut elector, 0., Reply::Missing);
    assert_eq!(answer(&mut elector, 30., Reply::Missing), Request::Read);
}

#[test]
fn the_term_counts_from_the_send_not_from_the_reply() {
    let mut elector = leader();
    answer_late(&mut elector, 2., 5., held(2, "us"));
    assert_eq!(elector.term().unwrap().deadline, at(12.));
}

#[test]
fn a_renewal_answered_after_the_deadline_does_not_revive_the_term() {
    let mut elector = leader();
    answer_late(&mut elector, 9., 10., held(2, "us"));
    assert_eq!(elector.step(at(10.)), Step::Lost(Loss::Expired));
}

#[test]
fn an_acquisition_answered_too_late_opens_no_term() {
    let mut elector = candidate();
    answer(&mut elector, 0., Reply::Missing);
    answer_late(&mut elector, 0., 10., held(1, "us"));
    assert!(elector.term().is_none());
}

#[test]
fn a_renewal_whose_reply_was_lost_costs_a_read_and_not_the_term() {
    let mut elector = leader();
    answer_late(&mut elector, 2., 6., Reply::Failed);
    answer(&mut elector, 7., Reply::Conflict);
    assert_eq!(answer(&mut elector, 7., held(2, "us")), Request::Read);
    assert_eq!(elector.term().unwrap().deadline, at(10.), "a read renews nothing");
    assert_eq!(answer(&mut elector, 7., held(3, "us")), Request::Renew(record(2, "us", 15), LEASE));
    assert_eq!(elector.term().unwrap().deadline, at(17.));
}

#[test]
fn a_foreign_holder_or_a_deletion_is_a_loss_as_soon_as_the_watch_shows_it() {
    let recreated = Record { uid: "new".into(), ..record(2, "us", 15) };
    for (reply, loss) in [
        (held(2, "rival"), Loss::Taken(Some("rival".into()))),
        (held(2, ""), Loss::Taken(None)),
        (Reply::Missing, Loss::Deleted),
        (Reply::Stored(recreated), Loss::Deleted),
    ] {
        let mut elector = leader();
        elector.hint(Some("2"));
        answer(&mut elector, 0.1, reply);
        assert_eq!(elector.step(at(0.1)), Step::Lost(loss));
    }
}

#[test]
fn a_release_clears_the_holder_only_if_it_is_us() {
    for (found, release_outcome) in [("us", ReleaseOutcome::Released), ("rival", ReleaseOutcome::NotHeld)] {
        let mut elector = leader();
        elector.set_goal(Goal::Resign, at(1.));
        answer(&mut elector, 1., Reply::Conflict);
        answer(&mut elector, 1., held(2, found));
        if found == "us" {
            assert_eq!(answer(&mut elector, 1., held(3, "")), Request::Release(record(2, "us", 15)));
        }
        assert_eq!(elector.step(at(1.)), Step::Finished(release_outcome));
    }
}

#[test]
fn a_standby_that_may_have_won_looks_before_it_leaves() {
    let mut elector = candidate();
    answer(&mut elector, 0., Reply::Missing);
    answer(&mut elector, 0., Reply::Failed);
    elector.set_goal(Goal::Resign, at(0.1));
    assert_eq!(answer(&mut elector, 0.1, held(1, "us")), Request::Read);
    assert_eq!(answer(&mut elector, 0.1, held(2, "")), Request::Release(record(1, "us", 15)));
}

#[test]
fn resigning_gives_up_on_a_dead_server() {
    let mut elector = leader();
    elector.set_goal(Goal::Resign, at(1.));
    answer_late(&mut elector, 1., 4., Reply::Failed);
    assert_eq!(elector.step(at(4.)), Step::Finished(ReleaseOutcome::Unreachable));
}

#[test]
fn timings_that_cannot_be_safe_are_refused() {
    let check = |millis: [u64; 3]| {
        let [lease, renew, retry] = millis.map(Duration::from_millis);
        Election::new("ns", "lease").timing(lease, renew, retry).validate()
    };
    assert_eq!(check([15_000, 10_000, 2000]), Ok(()));
    assert_eq!(check([10_000, 10_000, 2000]), Err(TimingError::LeaseDuration));
    assert_eq!(check([15_000, 2400, 2000]), Err(TimingError::RenewDeadline));
    assert_eq!(check([15_000, 10_000, 0]), Err(TimingError::RetryPeriod));
}

#[test]
fn marks_of_format_1_count_only_with_the_release_that_they_came_with() {
    let stored = r#"{"format":1,"release":"then","marks":{"pods":{"changed":7,"listed":5,"digest":1}}}"#;
    let marks = |holder: &str, renewed: &str, annotation: &str| {
        let spec = serde_json::json!({"holderIdentity": holder, "renewTime": renewed});
        let lease = serde_json::json!({"metadata": {"annotations": {"kube-regent/handover": annotation}}, "spec": spec});
        super::handover::read(&lease.to_string()).map(|marks| marks.into_keys().collect::<Vec<_>>())
    };
    assert_eq!(marks("", "then", stored), Some(vec!["pods".into()]));
    assert_eq!(marks("", "after stock's term", stored), None);
    assert_eq!(marks("stock", "then", stored), None);
    assert_eq!(marks("", "then", &stored.replace(":1,", ":2,")), None);
    assert_eq!(marks("", "then", "edited by hand"), None);
}
