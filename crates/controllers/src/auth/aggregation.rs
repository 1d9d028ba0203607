//! Gives each aggregating ClusterRole the rules of those that it selects.

use std::sync::Arc;

use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule};
use regent_runtime::view::Meta;
use regent_runtime::{Action, Cache, Context, Controller};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::index::keys;
use crate::managed::ManagedFields;
use crate::object::{Flat, Indexed};
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::workload::selector::Selector;
use crate::{Failure, undecodable};

/// The field managers under which stock and we write the rules.
const AGGREGATORS: [&str; 2] = ["clusterrole-aggregation-controller", "kube-controller-manager"];

pub(super) type Role = Flat<Body>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Body {
    rules: Option<Vec<PolicyRule>>,
    aggregation_rule: Option<Aggregation>,
    /// Whether the rules were last written by an aggregator, and by nobody else.
    #[serde(rename = "metadata", deserialize_with = "has_gathered_rules")]
    is_gathered: bool,
}

fn has_gathered_rules<'de, D: serde::Deserializer<'de>>(from: D) -> Result<bool, D::Error> {
    #[derive(Default, Deserialize)]
    struct Fields {
        #[serde(rename = "f:rules")]
        rules: Option<IgnoredAny>,
    }
    let entries = ManagedFields::<Fields>::deserialize(from)?.entries;
    let mut owners = entries.iter().filter(|entry| entry.fields.rules.is_some()).peekable();
    Ok(owners.peek().is_some() && owners.all(|entry| AGGREGATORS.contains(&&*entry.manager)))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Aggregation {
    cluster_role_selectors: Vec<Open>,
}

#[derive(Deserialize)]
struct Open(#[serde(deserialize_with = "Selector::everything_if_empty")] Selector);

impl Indexed for Body {}

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("clusterrole-aggregation-controller", build)
    .alias("clusterrole-aggregation")
    .account("clusterrole-aggregation-controller");

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let this = keep(Reconciler { roles: setup.cache::<ClusterRole, _>() });
    let gathers = |role: &Role| role.body.aggregation_rule.is_some();
    let controller = Controller::new(SPEC.name, &this.roles, async move |role, context| {
        this.reconcile(&role, &context).await
    })
    .only(gathers)
    .watches(&this.roles, move |_| keys(this.roles.list().into_iter().filter(|role| gathers(role)).collect()))
    .queue_name("ClusterRoleAggregator");
    setup.add(controller)
}

struct Reconciler {
    roles: Cache<Role>,
}

/// The rules that the role should have instead of its present ones, if any.
pub(super) fn revised(role: &Role, all: Vec<Arc<Role>>) -> Option<Vec<PolicyRule>> {
    let selectors = || role.body.aggregation_rule.iter().flat_map(|it| &it.cluster_role_selectors);
    let mut others =
        all.iter().filter(|other| other.meta.key != role.meta.key && other.body.aggregation_rule.is_some());
    let is_nested =
        others.any(|other| selectors().any(|Open(selector)| selector.matches(&other.meta.labels)));
    let rules = selectors().all(|Open(selector)| selector.is_understood()).then(|| rules(role, all))?;
    let stored = role.body.rules.as_deref().unwrap_or_default();
    // Roles that gather from one another would put their rules in another order for ever.
    let is_reordering =
        is_nested && rules.len() == stored.len() && rules.iter().all(|rule| stored.contains(rule));
    // With nothing to gather, what was gathered is revoked and what a user wrote stays.
    let may_write = !rules.is_empty() || role.body.is_gathered;
    (may_write && !is_reordering && rules != stored).then_some(rules)
}

/// By selector, then by name, each once.
pub(super) fn rules(role: &Role, mut all: Vec<Arc<Role>>) -> Vec<PolicyRule> {
    all.retain(|other| other.meta.key != role.meta.key);
    all.sort_unstable_by(|a, b| a.meta.key.cmp(&b.meta.key));
    let selectors = role.body.aggregation_rule.iter().flat_map(|it| &it.cluster_role_selectors);
    let selected =
        selectors.flat_map(|Open(selector)| all.iter().filter(|other| selector.matches(&other.meta.labels)));
    selected.flat_map(|other| other.body.rules.iter().flatten()).fold(Vec::new(), |mut rules, rule| {
        rules.extend((!rules.contains(rule)).then(|| rule.clone()));
        rules
    })
}

impl Reconciler {
    async fn reconcile(&self, role: &Role, Context { api, .. }: &Context) -> Result<Action, Failure> {
        let selectors = || role.body.aggregation_rule.iter().flat_map(|it| &it.cluster_role_selectors);
        let is_selected = |other: &Meta| selectors().any(|Open(selector)| selector.matches(&other.labels));
        if let Some(rules) =
            revised(role, undecodable::read_needing(&self.roles, is_selected, || self.roles.list()))
        {
            role.raw
                .change(api, role.meta.key.path(self.roles.resource()), |object| {
                    object["rules"] = json!(rules)
                })
                .await?;
        }
        Ok(Action::await_change())
    }
}
