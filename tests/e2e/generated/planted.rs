//! Each judge catches a bug that is planted for it, and a find is confirmed and shrunk.

use std::time::Duration;

use regent::sandbox::File;
use serde_json::{Value, json};

use super::batch::{Plant, Setup, Source};
use super::campaign::Campaign;
use super::outcome::Judge;
use super::script::{Action, Fault, Script, Step};
use super::stage::Program;
use crate::differential::manifests::workload;
use crate::harness::{self, Match};

fn create(kind: &str, fault: Option<Fault>) -> Step {
    Step { action: Action::Create { object: workload(kind, 2), edits: Vec::new() }, fault }
}

fn miscount(set: &mut Value) {
    set.pointer_mut("/status/fullyLabeledReplicas").into_iter().for_each(|count| *count = json!(1));
}

fn planting(plant: Plant) -> Setup {
    // No scenario here waits for a timer.
    Setup { patience: Duration::from_secs(4), plant, ..Setup::of(Program::Regent(None)) }
}

const MISCOUNTING: Plant = Plant {
    in_traffic: |proxy| drop(proxy.inject(Match::write("/replicasets/"), harness::Fault::Rewrite(miscount))),
    ..Plant::NONE
};

#[tokio::test]
async fn a_wrong_state_a_write_at_takeover_and_work_that_a_kill_loses_are_each_caught() {
    let setup = planting(Plant {
        after_kill: |launch| launch.flag("--controllers=-replicationcontroller,*"),
        in_successor: |launch, stage| {
            launch.flag(format!(
                "--root-ca-file={}",
                stage.cluster.path(File::FrontProxyCaCertificate).display()
            ))
        },
        ..MISCOUNTING
    });
    let steps = [
        create("ReplicaSet", None),
        create("ReplicationController", Some(Fault::Killed(1))),
        create("ReplicationController", None),
    ];
    let sources = steps.map(|step| Source::from(Script(vec![Action::Start.into(), step])));
    let outcomes = setup.run(sources.into(), &[]).await;

    let fields = |at: usize, judge| {
        Vec::from_iter(outcomes[at].symptoms().into_iter().filter(|it| it.judge == judge).map(|it| it.field))
    };
    assert_eq!(fields(0, Judge::State), ["ReplicaSet .status.fullyLabeledReplicas"]);
    assert!(outcomes[1].to_string().contains("Pod/web-*: stock has 2, the candidate 1"), "{}", outcomes[1]);
    assert_eq!(fields(2, Judge::State), [""; 0]);
    assert_eq!(fields(2, Judge::Takeover), ["ConfigMap .data.ca.crt"]);
}

#[tokio::test]
#[ignore = "it starts ten control planes, so it does nothing unless REGENT_GENERATED is set"]
async fn a_find_is_confirmed_and_shrinks_to_the_step_that_matters() {
    if std::env::var_os("REGENT_GENERATED").is_none() {
        return;
    }
    let (setup, mut campaign) = (planting(MISCOUNTING), Campaign::default());
    let script = Script(vec![
        Action::Start.into(),
        create("ReplicationController", None),
        create("ReplicaSet", Some(Fault::Expired)),
    ]);
    campaign.run(&setup, vec![("planted".into(), script.into())], &[]).await;
    campaign.judge(&setup).await;
    campaign.shrink(&setup).await;

    let pasted =
        Vec::from_iter(campaign.finds.iter().map(|(_, find)| find.to_string().parse::<Script>().unwrap()));
    assert_eq!(pasted, [Script(vec![Action::Start.into(), create("ReplicaSet", None)])]);
}
