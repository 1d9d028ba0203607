//! Gives each aggregating ClusterRole the rules of those that it selects.

use std::sync::Arc;

use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::cache::{Cache, Key, Meta};
use crate::controllers::each::{Tender, keys, wake};
use crate::controllers::managed::ManagedFields;
use crate::controllers::object::{Flat, Indexed};
use crate::controllers::setup::{Setup, SetupError};
use crate::controllers::undecodable;
use crate::controllers::workload::selector::Selector;
use crate::reconcile::{Action, Context, Failure, Queue, Settings};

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

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let roles = setup.cache::<ClusterRole, _>();
    let settings = Settings { queue: "ClusterRoleAggregator".into(), caches: vec![roles.clone()], ..named };
    setup.add(settings, Arc::new(Controller(roles)));
    Ok(())
}

struct Controller(Arc<Cache<Role>>);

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

impl Tender for Controller {
    type Object = Role;

    fn objects(&self) -> &Cache<Role> {
        &self.0
    }

    fn concerns(&self, role: &Role) -> bool {
        role.body.aggregation_rule.is_some()
    }

    fn follow(self: &Arc<Self>, queue: &Queue<Key>) {
        let this = self.clone();
        wake(&self.0, queue, move |_| {
            keys(this.0.list().into_iter().filter(|role| this.concerns(role)).collect())
        });
    }

    async fn tend(&self, role: &Role, Context { api, .. }: &Context) -> Result<Action, Failure> {
        let selectors = || role.body.aggregation_rule.iter().flat_map(|it| &it.cluster_role_selectors);
        let is_selected = |other: &Meta| selectors().any(|Open(selector)| selector.matches(&other.labels));
        if let Some(rules) = revised(role, undecodable::read_needing(&self.0, is_selected, || self.0.list()))
        {
            role.raw
                .change(api, role.meta.key.path(self.resource()), |object| object["rules"] = json!(rules))
                .await?;
        }
        Ok(Action::await_change())
    }
}
