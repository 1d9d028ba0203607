//! Each metric under its name in 1.34, and under the one that 1.37 gave it.

use prometheus::{IntCounterVec, Registry, register_int_counter_vec_with_registry};
use regent_runtime::Cache;

use super::DeviceClaim;
use crate::scrape_gauge;

pub(super) struct Creates {
    older: IntCounterVec,
    newer: IntCounterVec,
}

impl Creates {
    pub(super) fn new(registry: &Registry) -> prometheus::Result<Self> {
        let counter = |name, labels: &[&str]| {
            register_int_counter_vec_with_registry!(name, "Attempts to create a claim.", labels, registry)
        };
        Ok(Self {
            older: counter("resourceclaim_controller_creates_total", &["status", "admin_access"])?,
            newer: counter(
                "dynamic_resource_allocation_resourceclaim_creates_total",
                &["status", "admin_access", "owner_api_group", "owner_api_kind"],
            )?,
        })
    }

    pub(super) fn count(&self, has_worked: bool, is_admin: bool) {
        let (status, is_admin) = (if has_worked { "success" } else { "failure" }, &*is_admin.to_string());
        self.older.with_label_values(&[status, is_admin]).inc();
        self.newer.with_label_values(&[status, is_admin, "", "Pod"]).inc();
    }
}

pub(super) fn count(registry: &Registry, claims: &'static Cache<DeviceClaim>) -> prometheus::Result<()> {
    let about = |name| (name, "ResourceClaims.");
    let (older, newer) =
        ("resourceclaim_controller_resource_claims", "dynamic_resource_allocation_resource_claims");
    scrape_gauge::register(registry, about(older), ["allocated", "admin_access"], || {
        let series = |[allocated, is_admin, _]: [String; 3]| ([allocated, is_admin], 1.);
        claims.list().iter().map(|claim| series(labels(claim))).collect()
    })?;
    scrape_gauge::register(registry, about(newer), ["allocated", "admin_access", "source"], || {
        claims.list().iter().map(|claim| (labels(claim), 1.)).collect()
    })
}

fn labels(claim: &DeviceClaim) -> [String; 3] {
    let source = match &claim.annotations {
        _ if claim.is_for_extended_resources() => "extended_resource",
        it if it.alias.is_some() => "resource_claim_template",
        _ => "",
    };
    [
        claim.status.allocation.is_some().to_string(),
        claim.spec.devices.has_admin_access().to_string(),
        source.into(),
    ]
}
