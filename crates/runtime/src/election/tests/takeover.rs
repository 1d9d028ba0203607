//! The timing of a quick takeover. The model check covers its safety.

use super::*;

const AFTER: Duration = Duration::from_secs(2);

fn election() -> Election {
    Election::new("ns", "lease").takeover_after(AFTER)
}

fn candidate() -> Elector {
    let mut elector = Elector::new("us".into(), election().timing);
    elector.set_goal(Goal::Lead, at(0.));
    elector
}

/// Sends the write that is due at `sent`, which the server stores as it was asked to. Returns the Lease's duration.
fn write(elector: &mut Elector, sent: f64, answered: f64) -> u64 {
    let Step::Send { request, .. } = elector.step(at(sent)) else { panic!("nothing is due at {sent} s") };
    let (Request::Acquire(_, duration) | Request::Renew(_, duration)) = request else {
        panic!("{request:?}")
    };
    let mut stored = record((sent * 1000.) as u32, "us", duration.as_secs());
    stored.claim.renewed = format!("{sent:.6}").into();
    elector.reply(&request, Reply::Stored(stored), at(sent), at(answered));
    duration.as_secs()
}

/// Leads since 0 s.
fn leader() -> Elector {
    let mut elector = candidate();
    answer(&mut elector, 0., Reply::Missing);
    assert_eq!(write(&mut elector, 0., 0.), 2);
    elector
}

fn open_for(elector: &Elector) -> u128 {
    elector.term().unwrap().open_until.since(at(0.)).as_millis()
}

#[test]
fn only_the_first_renewal_of_each_second_keeps_the_gate_open() {
    let mut elector = leader();
    let open = [0.5, 1., 1.5].map(|time| (write(&mut elector, time, time), open_for(&elector)));
    assert_eq!(open, [(2, 1800), (2, 2800), (2, 2800)]);
    assert_eq!(elector.term().unwrap().deadline, at(11.5));
}

#[test]
fn one_stall_pauses_the_writes_and_leaves_the_lease_short() {
    let mut elector = leader();
    write(&mut elector, 1., 7.);
    assert_eq!(open_for(&elector), 2800);
    assert_eq!((write(&mut elector, 7., 7.), open_for(&elector)), (2, 8800));
}

#[test]
fn a_pause_ends_the_term_at_the_renew_deadline_or_with_a_rivals_record() {
    let mut elector = leader();
    write(&mut elector, 1., 10.);
    assert_eq!(elector.step(at(10.)), Step::Lost(Loss::Expired));

    let mut elector = leader();
    answer_late(&mut elector, 0.5, 3., Reply::Conflict);
    answer(&mut elector, 3., held(9, "rival"));
    assert_eq!(elector.step(at(3.)), Step::Lost(Loss::Taken(Some("rival".into()))));
}

#[test]
fn on_a_server_that_stays_slow_the_lease_grows_until_writes_can_leave() {
    let mut elector = leader();
    let durations = [1., 4., 7., 10.].map(|sent| write(&mut elector, sent, sent + 3.));
    assert_eq!((durations, open_for(&elector)), ([2, 2, 12, 12], 20_000));
    assert_eq!([13., 13.5].map(|sent| write(&mut elector, sent, sent)), [12, 2]);
}

#[test]
fn a_standby_counts_only_the_silence_that_it_could_have_heard() {
    let attempt = |fails: std::ops::Range<f64>| {
        let is_down = |now| (at(fails.start)..at(fails.end)).contains(&now);
        let lease = |now| if is_down(now) { Reply::Failed } else { Reply::Stored(record(1, "rival", 2)) };
        first_attempt_of(candidate(), lease).unwrap().since(at(0.)).as_millis()
    };
    assert_eq!(attempt(0.0..0.), 2000);
    // Its first read that succeeds again is at 6,667 ms, which leaves the leader over a second to renew.
    assert_eq!(attempt(0.5..6.5), 7900);
    // It is never slower than without a quick takeover.
    assert_eq!(attempt(0.5..14.5), 15_000);
}

#[test]
fn a_standby_gives_a_leader_with_a_longer_lease_its_whole_time() {
    assert_eq!(first_attempt_of(candidate(), |_| held(1, "rival")), Some(at(15.)));
}

#[test]
fn the_time_is_whole_seconds_from_two_up_and_counts_only_under_the_lease_duration() {
    let with = |millis| election().takeover_after(Duration::from_millis(millis));
    let outcomes = [0, 1000, 2000, 2500, 15_000]
        .map(|millis| with(millis).validate().map(|()| with(millis).timing.takeover().is_some()));
    let refused = Err(TimingError::TakeoverAfter);
    assert_eq!(outcomes, [Ok(false), refused, Ok(true), refused, Ok(false)]);
}

#[test]
fn a_long_retry_period_does_not_hold_up_the_next_try() {
    let [lease, renew, retry] = [137, 107, 26].map(Duration::from_secs);
    let mut elector = Elector::new("us".into(), election().timing(lease, renew, retry).timing);
    elector.set_goal(Goal::Lead, at(0.));
    answer(&mut elector, 0., Reply::Missing);
    write(&mut elector, 0., 0.);
    answer(&mut elector, 0.5, Reply::Failed);
    assert_eq!(elector.step(at(0.5)), Step::WaitUntil(at(0.5) + Duration::from_millis(100)));
}
