//! The elections that are checked.

use super::Kind::{Plain, Quick, Stock};
use super::{Election, Kind, LIVE, SAFE, SUCCEEDED, Sabotage};

const SOUND: Election = Election {
    candidates: &[Plain, Plain],
    ticks: 4,
    faults: 1,
    first_leads: false,
    may_delete: false,
    deletion_is_seen_coming: false,
    sabotage: None,
};
const PAUSING: Election = Election { candidates: &[Quick, Quick], first_leads: true, ..SOUND };
const BESIDE_STOCK: Election = Election { candidates: &[Quick, Stock], ticks: 5, faults: 0, ..PAUSING };
/// Long enough for slow renewals to lengthen the Lease, and for a quick one to shorten it again.
const BESIDE_PLAIN: Election = Election { candidates: &[Quick, Plain], ticks: 6, ..BESIDE_STOCK };

fn is_sound(election: Election) {
    let (found, states) = election.check();
    println!(
        "{:?}, {} ticks, {} faults: {states} states",
        election.candidates, election.ticks, election.faults
    );
    assert_eq!(found, [SUCCEEDED]);
}

#[test]
fn no_two_gates_are_ever_open_and_someone_leads_in_the_end() {
    is_sound(SOUND);
}

#[test]
fn a_leader_that_pauses_is_safe_beside_its_like() {
    is_sound(PAUSING);
}

#[test]
fn a_leader_that_pauses_is_safe_beside_stock() {
    is_sound(BESIDE_STOCK);
}

#[test]
fn a_leader_that_pauses_is_safe_beside_one_that_does_not() {
    is_sound(BESIDE_PLAIN);
}

#[test]
fn a_third_candidate_changes_nothing() {
    is_sound(Election { candidates: &[Quick, Quick, Plain], ticks: 3, faults: 0, ..PAUSING });
}

/// `REGENT_MODEL` names a larger one.
#[test]
fn an_election_from_a_missing_lease_is_sound() {
    let model = std::env::var("REGENT_MODEL").unwrap_or("qq,3,0".into());
    let usage = "give the candidates as letters of q, p and s, the ticks and the faults, such as qqs,4,1";
    let [candidates, ticks, faults] = Vec::from_iter(model.split(','))[..] else { panic!("{usage}") };
    let kind = |letter| match letter {
        'q' => Quick,
        'p' => Plain,
        's' => Stock,
        _ => panic!("{usage}"),
    };
    let candidates: &[Kind] = Vec::from_iter(candidates.chars().map(kind)).leak();
    is_sound(Election {
        candidates,
        ticks: ticks.parse().expect(usage),
        faults: faults.parse().expect(usage),
        ..SOUND
    });
}

#[test]
fn taking_out_any_safety_rule_opens_two_gates() {
    use Sabotage::*;
    for (election, sabotage) in [
        (SOUND, TermCountsFromTheReply),
        (SOUND, WritesAreUnconditional),
        (SOUND, RivalIsNotWaitedOut),
        (SOUND, GateStaysOpenDuringTheRelease),
        (PAUSING, WritesNeverPause),
        (BESIDE_STOCK, EveryRenewalCounts),
        (BESIDE_PLAIN, ShorterLeaseBindsOnlyOnceAnswered),
    ] {
        assert!(Election { sabotage: Some(sabotage), ..election }.breaks(SAFE), "{sabotage:?}");
    }
}

#[test]
fn a_lease_that_never_expires_leaves_nobody_leading() {
    assert!(Election { sabotage: Some(Sabotage::LeaseNeverExpires), ..SOUND }.breaks(LIVE));
}

#[test]
fn deleting_the_lease_is_safe_only_if_every_standby_has_seen_the_latest_renewal() {
    let deleting = Election { may_delete: true, faults: 0, ..SOUND };
    assert!(deleting.breaks(SAFE));
    assert_eq!(Election { deletion_is_seen_coming: true, ..deleting }.check().0, [SUCCEEDED]);
}
