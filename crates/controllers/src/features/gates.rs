//! The feature gates that bear on what Regent does, and their stage in each release.

use super::Release;

/// A gate that the controllers follow, on or off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Gate {
    TerminatingReplicas,
    ConfigurableTolerance,
    AutoscalerGeneration,
    ScaleToZero,
    MaxUnavailable,
    MutableSuspendedJobs,
    UnusedSince,
    DeviceTaints,
    DeviceTaintRules,
    ExtendedResources,
    PodCertificates,
    StorageMigrations,
    TrustBundles,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Absent,
    Alpha,
    BetaOff,
    Beta,
    /// Also once the gate has been removed.
    Stable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Support {
    Follows(Gate),
    AlwaysOn,
    /// With what a cluster that has it on goes without.
    Lacks(&'static str),
}

pub(super) struct Row {
    pub(super) name: &'static str,
    /// From [`Release::OLDEST`] on.
    stages: [Stage; (Release::NEWEST.0 - Release::OLDEST.0 + 1) as usize],
    pub(super) support: Support,
}

impl Row {
    pub(super) fn stage(&self, release: Release) -> Stage {
        self.stages[(release.nearest_known().0 - Release::OLDEST.0) as usize]
    }
}

impl Stage {
    /// The gate that sets all of this stage.
    pub(super) fn group(self) -> Option<&'static str> {
        match self {
            Self::Alpha => Some("AllAlpha"),
            Self::BetaOff | Self::Beta => Some("AllBeta"),
            Self::Absent | Self::Stable => None,
        }
    }

    pub(super) fn is_on_by_default(self) -> bool {
        matches!(self, Self::Beta | Self::Stable)
    }
}

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = {
    use Gate::*;
    use Stage::*;
    use Support::*;
    const fn row(name: &'static str, stages: [Stage; 5], support: Support) -> Row {
        Row { name, stages, support }
    }
    &[
        row("DeploymentReplicaSetTerminatingReplicas", [Alpha, Alpha, Beta, Beta, Beta], Follows(TerminatingReplicas)),
        row("HPAConfigurableTolerance", [Alpha, Alpha, Beta, Beta, Stable], Follows(ConfigurableTolerance)),
        row("HPAGeneration", [Absent, Absent, Absent, Absent, Beta], Follows(AutoscalerGeneration)),
        row("HPAScaleToZero", [Alpha, Alpha, Alpha, Alpha, Beta], Follows(ScaleToZero)),
        // 1.35.0 had it on, and 1.35.4 turned it off again.
        row("MaxUnavailableStatefulSet", [Alpha, Alpha, BetaOff, BetaOff, Beta], Follows(MaxUnavailable)),
        row("MutableSchedulingDirectivesForSuspendedJobs", [Absent, Absent, Alpha, Beta, Beta], Follows(MutableSuspendedJobs)),
        row("PersistentVolumeClaimUnusedSinceTime", [Absent, Absent, Absent, Alpha, Beta], Follows(UnusedSince)),
        row("ClusterTrustBundle", [BetaOff, BetaOff, BetaOff, BetaOff, Stable], Follows(TrustBundles)),
        row("DRADeviceTaints", [Alpha, Alpha, Alpha, Beta, Stable], Follows(DeviceTaints)),
        row("DRAExtendedResource", [Absent, Alpha, Alpha, Beta, Stable], Follows(ExtendedResources)),
        row("PodCertificateRequest", [Absent, Alpha, BetaOff, BetaOff, Stable], Follows(PodCertificates)),
        row("StorageVersionMigrator", [Alpha, Alpha, BetaOff, BetaOff, Stable], Follows(StorageMigrations)),
        // Before it had a gate of its own, it came with DRADeviceTaints.
        row("DRADeviceTaintRules", [Stable, Stable, Alpha, BetaOff, Stable], Follows(DeviceTaintRules)),

        row("AllowParsingUserUIDFromCertAuth", [Beta, Beta, Beta, Beta, Beta], AlwaysOn),
        row("JobManagedBy", [Beta, Beta, Stable, Stable, Stable], AlwaysOn),
        row("LogarithmicScaleDown", [Stable, Stable, Stable, Stable, Stable], AlwaysOn),
        row("OrderedNamespaceDeletion", [Beta, Stable, Stable, Stable, Stable], AlwaysOn),
        row("PodDeletionCost", [Beta, Beta, Beta, Beta, Beta], AlwaysOn),
        row("PodLevelResources", [Alpha, Beta, Beta, Beta, Beta], AlwaysOn),
        row("PodObservedGenerationTracking", [Alpha, Beta, Stable, Stable, Stable], AlwaysOn),
        row("PreferSameTrafficDistribution", [Alpha, Beta, Stable, Stable, Stable], AlwaysOn),
        row("RemoteRequestHeaderUID", [Beta, Beta, Beta, Beta, Beta], AlwaysOn),

        row("CoordinatedLeaderElection", [BetaOff, BetaOff, BetaOff, BetaOff, BetaOff],
            Lacks("Regent is no candidate in a coordinated election")),
        row("DRAResourcePoolStatus", [Absent, Absent, Absent, Alpha, Alpha],
            Lacks("ResourcePoolStatusRequests get no answer")),
        row("GenericWorkload", [Absent, Absent, Alpha, Alpha, BetaOff],
            Lacks("PodGroups get no claims, and are never let go")),
        row("StatefulSetRecreateStrategy", [Absent, Absent, Absent, Absent, Alpha],
            Lacks("StatefulSets with the strategy Recreate are not rolled out")),
        row("StorageVersionAPI", [Alpha, Alpha, Alpha, Alpha, Alpha],
            Lacks("the StorageVersions of departed API servers are not deleted")),
    ]
};
