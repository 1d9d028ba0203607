use regent_runtime::api::Propagation::{Background, Foreground, Orphan};
use regent_runtime::view::{Meta, Metadata};
use serde_json::{Value, json};

use super::plan::OwnerState::{Gone, Present, Waiting};
use super::plan::{Verdict, verdict};
use crate::sample::{NOW, decode, with};

fn object(owners: usize, changes: Value) -> Meta {
    let owners: Vec<_> =
        (0..owners).map(|uid| json!({"uid": uid.to_string(), "blockOwnerDeletion": true})).collect();
    decode::<Metadata>(json!({"metadata": with(json!({"ownerReferences": owners}), changes)})).0
}

#[test]
fn an_object_goes_only_when_no_owner_is_left() {
    let shared = object(2, json!({}));
    let second_only = || Verdict::SetOwners(shared.owners[1..].to_vec());
    for (states, expected) in [
        ([Present, Present], Verdict::Keep),
        ([Gone, Present], second_only()),
        ([Waiting, Present], second_only()),
        ([Gone, Gone], Verdict::Delete(Background)),
        ([Gone, Waiting], Verdict::Delete(Background)),
    ] {
        assert_eq!(verdict(&shared, &states, Vec::new), expected, "{states:?}");
    }
    assert_eq!(verdict(&object(0, json!({})), &[], Vec::new), Verdict::Keep);
}

#[test]
fn a_foreground_deletion_is_passed_down() {
    let child = || vec![object(1, json!({}))];
    assert_eq!(verdict(&object(1, json!({})), &[Waiting], child), Verdict::Delete(Foreground));
    assert_eq!(verdict(&object(1, json!({})), &[Gone], child), Verdict::Delete(Background));
}

#[test]
fn an_objects_own_finalizer_chooses_its_propagation() {
    for (finalizer, expected) in [("orphan", Orphan), ("foregroundDeletion", Foreground)] {
        let object = object(1, json!({"finalizers": [finalizer]}));
        assert_eq!(verdict(&object, &[Gone], Vec::new), Verdict::Delete(expected));
    }
}

#[test]
fn a_cycle_is_unblocked_before_it_is_deleted() {
    let waiting = || vec![object(1, json!({"deletionTimestamp": NOW, "finalizers": ["foregroundDeletion"]}))];
    let unblocked = object(0, json!({"ownerReferences": [{"uid": "0", "blockOwnerDeletion": false}]}));
    assert_eq!(
        verdict(&object(1, json!({})), &[Waiting], waiting),
        Verdict::SetOwners(unblocked.owners.to_vec())
    );
    assert_eq!(verdict(&unblocked, &[Waiting], waiting), Verdict::Delete(Foreground));
}
