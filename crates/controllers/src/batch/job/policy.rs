//! A Job's rules for what a failed pod means, and for when enough has succeeded.

use regent_runtime::view::Text;
use serde::Deserialize;

use super::indexes::Indexes;
use crate::workload::pod::{Exit, Pod, PodCondition};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct FailurePolicy {
    rules: Vec<FailureRule>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct FailureRule {
    action: FailureAction,
    on_exit_codes: Option<ExitCodes>,
    on_pod_conditions: Option<Vec<PodCondition>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(super) enum FailureAction {
    FailJob,
    FailIndex,
    Ignore,
    Count,
    /// The API asks that its rule be skipped.
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExitCodes {
    container_name: Option<Text>,
    operator: Operator,
    values: Vec<i32>,
}

#[derive(Debug, PartialEq, Eq, Deserialize)]
enum Operator {
    In,
    NotIn,
    /// The API asks that it match nothing.
    #[serde(other)]
    Unknown,
}

impl FailurePolicy {
    /// The first rule that a failed pod matches: what it asks for, and why in stock's words.
    pub(super) fn judge(&self, pod: &Pod) -> Option<(FailureAction, String)> {
        self.rules.iter().enumerate().filter(|(_, rule)| rule.action != FailureAction::Unknown).find_map(
            |(place, rule)| {
                let (key, action) = (&pod.meta.key, rule.action);
                let by_exit = rule.on_exit_codes.as_ref().and_then(|codes| {
                    let Exit { container, code } =
                        pod.rare().exits.iter().find(|exit| codes.matches(exit))?;
                    Some(format!("Container {container} for pod {key} failed with exit code {code}"))
                });
                let by_condition = || {
                    let mut patterns = rule.on_pod_conditions.iter().flatten();
                    let found = patterns.find(|it| pod.conditions.contains(it))?;
                    Some(format!("Pod {key} has condition {}", found.kind))
                };
                Some((
                    action,
                    format!("{} matching {action:?} rule at index {place}", by_exit.or_else(by_condition)?),
                ))
            },
        )
    }
}

impl ExitCodes {
    fn matches(&self, exit: &Exit) -> bool {
        self.container_name.as_ref().is_none_or(|name| *name == exit.container)
            && self.operator != Operator::Unknown
            && self.values.contains(&exit.code) == (self.operator == Operator::In)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct SuccessPolicy {
    rules: Vec<SuccessRule>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SuccessRule {
    succeeded_indexes: Option<String>,
    succeeded_count: Option<i64>,
}

impl SuccessPolicy {
    /// The place of the first rule that is met.
    pub(super) fn met_by(&self, succeeded: &Indexes, completions: u32) -> Option<usize> {
        self.rules.iter().position(|rule| {
            let named = rule.succeeded_indexes.as_deref().map(|text| Indexes::parse(text, completions));
            let done = named.as_ref().map_or(succeeded.count(), |named| named.count_shared(succeeded));
            let needed = rule.succeeded_count.or(named.map(|named| named.count()));
            done > 0 && needed.is_some_and(|needed| done >= needed)
        })
    }
}
