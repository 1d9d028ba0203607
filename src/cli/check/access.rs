//! Whether this identity may do what Regent would do as it.

use std::collections::BTreeSet;
use std::fmt;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};
use regent_controllers::Selection;
use regent_runtime::unstable::status::{Severity, Topic};
use regent_runtime::unstable::{Inspector, Review};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Findings, Survey};
use crate::api::{Error, Resource};
use crate::view::from_slice;

const AT_ONCE: usize = 16;
const SYSTEM: &str = "kube-system";

/// As an access review asks about it.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Right {
    namespace: String,
    group: String,
    resource: String,
    subresource: String,
    name: String,
    verb: String,
}

/// A role or a binding.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Rbac {
    pub(super) metadata: Name,
    rules: Vec<Rule>,
    subjects: Vec<Name>,
    role_ref: Name,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Name {
    pub(super) name: String,
    namespace: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    api_groups: Vec<String>,
    resources: Vec<String>,
    resource_names: Vec<String>,
    verbs: Vec<String>,
}

impl Rbac {
    pub(super) fn rights(&self) -> Vec<Right> {
        let mut all = Vec::new();
        for Rule { api_groups, resources, resource_names, verbs } in &self.rules {
            let names = if resource_names.is_empty() { &[String::new()][..] } else { resource_names };
            let verbs = verbs.join(" ");
            // Roles still name this group, which no server has.
            for group in api_groups.iter().filter(|group| *group != "extensions") {
                for (resource, name) in
                    resources.iter().flat_map(|it| names.iter().map(move |name| (it, name)))
                {
                    all.extend(rights(&verbs, group, resource, &self.metadata.namespace, name));
                }
            }
        }
        all
    }
}

/// `verbs` are separated by spaces.
fn rights(verbs: &str, group: &str, resource: &str, namespace: &str, name: &str) -> Vec<Right> {
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let [group, resource, subresource, namespace, name] =
        [group, resource, subresource, namespace, name].map(String::from);
    let right = Right { namespace, group, resource, subresource, name, verb: String::new() };
    verbs.split(' ').map(|verb| Right { verb: verb.into(), ..right.clone() }).collect()
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { namespace, group, resource, subresource, name, verb } = self;
        write!(f, "{verb} {resource}")?;
        let parts = [(".", group), ("/", subresource), (" ", name), (" in ", namespace)];
        parts
            .iter()
            .filter(|(_, part)| !part.is_empty())
            .try_for_each(|(sign, part)| write!(f, "{sign}{part}"))
    }
}

pub(super) async fn denied(inspector: &Inspector, rights: Vec<Right>) -> Result<Vec<Right>, Error> {
    #[derive(Deserialize)]
    struct Answer {
        status: Verdict,
    }
    #[derive(Deserialize)]
    struct Verdict {
        allowed: bool,
    }
    let ask = |right: Right| async move {
        let answer =
            inspector.review(Review::Access, &json!({"spec": {"resourceAttributes": right}})).await?;
        Ok::<_, Error>((!from_slice::<Answer>(&answer)?.status.allowed).then_some(right))
    };
    let answers: Vec<_> =
        stream::iter(BTreeSet::from_iter(rights)).map(ask).buffered(AT_ONCE).try_collect().await?;
    Ok(answers.into_iter().flatten().collect())
}

impl Survey {
    /// Those of the controllers that would run.
    pub(super) fn accounts(&self) -> BTreeSet<&'static str> {
        let running = Selection::each().filter(|(one, ..)| one.all().iter().any(|name| self.runs(name)));
        running.filter_map(|(_, _, account)| account).collect()
    }
}

pub(super) async fn check(survey: &Survey, findings: &mut Findings) {
    let of_roles = roles(survey, findings).await;
    let controllers = if survey.config.settings.uses_accounts { Vec::new() } else { of_roles };
    for (rights, summary, remedy) in [
        (
            own(survey),
            "this identity lacks rights that the manager needs",
            "grant them, as the role system:kube-controller-manager does",
        ),
        (
            controllers,
            "this identity lacks rights that the controllers' roles have",
            "set --use-service-account-credentials, or grant them",
        ),
    ] {
        match denied(&survey.inspector, rights).await {
            Ok(denied) => {
                findings.about(
                    Severity::Blocker,
                    Topic::Permissions,
                    summary,
                    remedy,
                    denied.iter().map(ToString::to_string).collect(),
                );
            }
            Err(error) => findings.cannot_read(Topic::Permissions, "this identity's rights", &error),
        }
    }
}

fn own(survey @ Survey { config, inspector, .. }: &Survey) -> Vec<Right> {
    let watched = inspector.watched().into_iter();
    let mut all = Vec::from_iter(
        watched.map(|(it, namespace)| rights("list watch", &it.group, &it.plural, &namespace, "")),
    );
    if config.lease.elect {
        let lease =
            |verbs, name| rights(verbs, "coordination.k8s.io", "leases", &config.lease.namespace, name);
        all.extend([lease("get update", &config.lease.name), lease("create", "")]);
    }
    for account in survey.accounts().into_iter().filter(|_| config.settings.uses_accounts) {
        all.extend([
            rights("create", "", "serviceaccounts", SYSTEM, ""),
            rights("create", "", "serviceaccounts/token", SYSTEM, account),
        ]);
    }
    if survey.runs("serviceaccount-token-controller") {
        all.extend([
            rights("get update delete", "", "secrets", "", ""),
            rights("get update", "", "serviceaccounts", "", ""),
        ]);
    }
    all.concat()
}

/// The rights that the cluster binds to the controllers' accounts. An account without any is a finding.
async fn roles(survey: &Survey, findings: &mut Findings) -> Vec<Right> {
    let kinds = [
        Resource::of::<ClusterRoleBinding>(),
        Resource::of::<RoleBinding>(),
        Resource::of::<ClusterRole>(),
        Resource::of::<Role>(),
    ];
    let mut all = Vec::new();
    for kind in kinds {
        let Some(listed) = findings.list::<Rbac>(Topic::Permissions, &survey.api, kind.collection("")).await
        else {
            return Vec::new();
        };
        all.extend(listed);
    }
    let (mut rights, mut unbound, accounts) = (Vec::new(), Vec::new(), survey.accounts());
    for account in &accounts {
        let is_bound =
            |binding: &&Rbac| binding.subjects.iter().any(|it| it.namespace == SYSTEM && it.name == *account);
        let bindings = Vec::from_iter(all.iter().filter(is_bound));
        unbound.extend(bindings.is_empty().then(|| account.to_string()));
        for binding in bindings.iter().filter(|it| it.role_ref.name.starts_with("system:controller:")) {
            let is_it = |role: &&Rbac| {
                role.metadata.name == binding.role_ref.name
                    && role.metadata.namespace == binding.metadata.namespace
            };
            rights.extend(all.iter().filter(is_it).flat_map(Rbac::rights));
        }
    }
    if all.is_empty() {
        let summary = "the cluster has no RBAC roles, so the controllers' rights are unknown";
        findings.add(
            Severity::Unchecked,
            Topic::Permissions,
            summary,
            "compare them in the authorizer that it uses",
        );
    } else if survey.config.settings.uses_accounts {
        let summary = "no role is bound to the ServiceAccounts of some controllers";
        let remedy = "turn on their feature gates in the API server, which then makes the roles, or turn those controllers off";
        findings.about(Severity::Blocker, Topic::Permissions, summary, remedy, unbound);
    }
    rights
}
