//! Whether the cluster has what `regent fence manifest` would print for this Lease and identity.

use k8s_openapi::api::admissionregistration::v1::{
    ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
};
use regent_runtime::unstable::status::{Severity, Topic};
use regent_runtime::unstable::{self, Review};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::access::{self, Rbac};
use super::{Findings, Survey};
use crate::api::{Error, Resource};
use crate::view::from_slice;
use crate::{Election, FenceManifest, Fencing};

pub(super) async fn check(survey: &Survey, findings: &mut Findings) {
    let Some(election) =
        survey.config.election().ok().flatten().filter(|_| survey.config.lease.fencing != Fencing::Off)
    else {
        let summary = "the fence is turned off, so a deposed leader's late writes would be stored";
        return findings.add(
            Severity::Warning,
            Topic::Fence,
            summary,
            "use --leader-elect and --fencing=auto",
        );
    };
    match missing(survey, &election).await {
        Ok((missing, command)) => {
            let (severity, summary) = match survey.config.lease.fencing {
                Fencing::Required => {
                    (Severity::Blocker, "the fence is required and incomplete, so Regent would not work")
                }
                _ => (
                    Severity::Warning,
                    "the fence is incomplete, so a deposed leader's late writes may be stored",
                ),
            };
            findings.about(severity, Topic::Fence, summary, &format!("run `{command}`"), missing);
        }
        Err(error) => {
            findings.cannot_read(Topic::Fence, "the admission policies and this identity's rights", &error)
        }
    }
}

/// With the command that adds them.
async fn missing(survey: &Survey, election: &Election) -> Result<(Vec<String>, String), Error> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Identity {
        status: Status,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Status {
        user_info: User,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct User {
        username: String,
        groups: Vec<String>,
    }
    let review: Identity = from_slice(&survey.inspector.review(Review::Identity, &json!({})).await?)?;
    let User { username, groups } = review.status.user_info;
    let accounts = survey.accounts().into_iter().filter(|_| survey.config.settings.uses_accounts).collect();
    let manifest =
        unstable::with_service_accounts(FenceManifest::new(election, &username).groups(groups), accounts);
    let parts = manifest.to_string();
    let parts =
        parts.split("\n---\n").map(|yaml| serde_saphyr::from_slice::<serde_json::Value>(yaml.as_bytes()));
    let parts = parts.map(|part| from_slice::<Rbac>(part.unwrap_or_default().to_string().as_bytes()));
    let parts = parts.collect::<Result<Vec<_>, _>>()?;
    let mut missing = Vec::new();
    // Every part has the same name.
    let name = parts.first().map_or("", |policy| &policy.metadata.name);
    for kind in
        [Resource::of::<ValidatingAdmissionPolicy>(), Resource::of::<ValidatingAdmissionPolicyBinding>()]
    {
        let found = survey.api.find::<IgnoredAny>(kind.collection(""), name).await?;
        missing.extend(found.is_none().then(|| format!("the {} {name}", kind.kind)));
    }
    let denied = access::denied(&survey.inspector, parts.iter().flat_map(Rbac::rights).collect()).await?;
    missing.extend(denied.iter().map(|right| format!("the right to {right}")));
    Ok((missing, unstable::installing(&manifest)))
}
