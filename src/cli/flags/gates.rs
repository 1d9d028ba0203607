//! Feature gates and version emulation. We have one behaviour, so a request for another is refused.

use std::collections::BTreeMap;

use regent_base::flag::{boolean, invalid};

use super::{Fix, Given};

/// The gates that bear on what we implement: the value that we behave as, and the gate that sets its group.
const FIXED: &[(&str, bool, Option<&str>)] = &[
    ("AllowParsingUserUIDFromCertAuth", true, Some("AllBeta")),
    ("ClusterTrustBundle", false, Some("AllBeta")),
    ("CoordinatedLeaderElection", false, Some("AllBeta")),
    ("DeploymentReplicaSetTerminatingReplicas", false, Some("AllAlpha")),
    ("DRADeviceTaints", false, Some("AllAlpha")),
    ("DRAExtendedResource", false, Some("AllAlpha")),
    ("HPAConfigurableTolerance", false, Some("AllAlpha")),
    ("JobManagedBy", true, Some("AllBeta")),
    ("LogarithmicScaleDown", true, None),
    ("MaxUnavailableStatefulSet", false, Some("AllAlpha")),
    ("OrderedNamespaceDeletion", true, None),
    ("PodCertificateRequest", false, Some("AllAlpha")),
    ("PodDeletionCost", true, Some("AllBeta")),
    ("PodLevelResources", true, Some("AllBeta")),
    ("PodObservedGenerationTracking", true, Some("AllBeta")),
    ("PreferSameTrafficDistribution", true, Some("AllBeta")),
    ("RemoteRequestHeaderUID", true, Some("AllBeta")),
    ("StorageVersionAPI", false, Some("AllAlpha")),
    ("StorageVersionMigrator", false, Some("AllAlpha")),
];

pub(super) fn check_gates(given: Given<'_>) -> Result<(), Fix> {
    let mut gates = BTreeMap::new();
    for entry in given.list()?.iter().map(|entry| entry.trim()).filter(|entry| !entry.is_empty()) {
        let pair = entry.strip_prefix("kube:").unwrap_or(entry).split_once('=');
        let pair = pair.filter(|(name, _)| !name.is_empty() && !name.contains(':'));
        let (name, value) = pair.ok_or_else(|| invalid(entry, "use NAME=true or NAME=false"))?;
        gates.insert(name.trim().to_owned(), boolean(value.trim())?);
    }
    for &(name, ours, group) in FIXED {
        if gates.get(name).or_else(|| gates.get(group?)).is_some_and(|wanted| *wanted != ours) {
            return Err(format!("Regent cannot behave as with {name}={}; set {name}={ours}", !ours));
        }
    }
    Ok(())
}

pub(super) fn check_emulated_version(given: Given<'_>) -> Result<(), Fix> {
    given.list()?.iter().try_for_each(|entry| match entry.trim().trim_start_matches("kube=") {
        "1.33" | "1.34" => Ok(()),
        _ => Err(invalid(entry, "Regent's controllers behave as in 1.33 and 1.34, so use one of those")),
    })
}
