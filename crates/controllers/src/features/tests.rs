use regent_base::flag::Given;

use super::gates::ROWS;
use super::*;

fn flags(gates: &str, emulated: Option<&str>) -> Result<FeatureFlags, String> {
    let mut flags = FeatureFlags::default();
    flags.set_gates(Given(&[gates.into()]))?;
    emulated.map(|release| flags.set_emulated_version(Given(&[release.into()]))).transpose()?;
    Ok(flags)
}

#[test]
fn a_gate_follows_its_flag_then_its_group_then_the_older_of_the_server_and_the_emulated_release() {
    let name = "DeploymentReplicaSetTerminatingReplicas";
    for (server, emulated, gates, is_on) in [
        (34, None, String::new(), false),
        (35, None, String::new(), true),
        (99, None, String::new(), true),
        (20, None, String::new(), false),
        (36, Some("1.34"), String::new(), false),
        (34, Some("kube=1.36"), String::new(), false),
        (34, None, format!("kube:{name}=true"), true),
        (37, None, format!("{name}=false"), false),
    ] {
        let features = flags(&gates, emulated).unwrap().features(Release(server));
        assert_eq!(features.has(Gate::TerminatingReplicas), is_on, "{server} {emulated:?} {gates}");
    }
    let lacking = ROWS.iter().filter(|row| matches!(row.support, Support::Lacks(_)));
    let pinned = String::from_iter(lacking.map(|row| format!("{}=false,", row.name)));
    let all_alpha = flags(&format!("AllAlpha=true,{pinned}HPAScaleToZero=false"), None).unwrap();
    let has = |server, gate| all_alpha.features(Release(server)).has(gate);
    assert!(has(34, Gate::MaxUnavailable) && !has(35, Gate::MaxUnavailable) && !has(34, Gate::ScaleToZero));
}

#[test]
fn what_stock_would_refuse_or_regent_cannot_do_is_refused_with_a_remedy() {
    for (gates, emulated, remedy) in [
        ("PodDeletoinCost=true", None, "did you mean PodDeletionCost?"),
        ("Teleportation=false", None, "has no such gate; leave it out"),
        ("PodDeletionCost=false", None, "set PodDeletionCost=true"),
        ("StatefulSetRecreateStrategy=true", None, "set StatefulSetRecreateStrategy=false"),
        ("AllAlpha=true", None, "set StorageVersionAPI=false"),
        ("", Some("1.30"), "from 1.31 to 1.37"),
        ("", Some("1.38"), "from 1.31 to 1.37"),
    ] {
        let refusal = flags(gates, emulated).unwrap_err();
        assert!(refusal.contains(remedy), "{refusal}");
    }
    for row in ROWS {
        let value = row.support == Support::AlwaysOn;
        assert!(flags(&format!("{}={value}", row.name), None).is_ok(), "{}", row.name);
    }
}

#[test]
fn an_unknown_release_and_each_lacking_feature_that_is_on_is_a_shortfall() {
    // In 1.34 the group has no gate that Regent lacks but this one.
    let all_beta = "AllBeta=true,CoordinatedLeaderElection=false";
    for (server, emulated, gates, count) in [
        (32, None, "", 1),
        (33, Some("1.31"), "", 0),
        (36, None, all_beta, 0),
        (37, None, "", 0),
        (37, None, all_beta, 1),
        (38, None, "", 1),
        (38, Some("1.35"), "", 0),
    ] {
        let shortfalls = FeatureSource::new(flags(gates, emulated).unwrap()).shortfalls(Release(server));
        assert_eq!(shortfalls.len(), count, "{server} {emulated:?}: {shortfalls:?}");
    }
}

#[test]
fn the_manual_has_every_gate_that_is_followed_or_lacking() {
    let manual = include_str!("../../../../docs/versions.md");
    for row in ROWS {
        assert!(manual.contains(&format!("`{}`", row.name)), "docs/versions.md lacks {}", row.name);
    }
}
