//! A ResourceQuota, and its scopes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::object::{Indexed, Object};
use crate::workload::pod::Pod;
use crate::workload::quantity::Sum;

pub(crate) type Quota = Object<Spec, Status>;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spec {
    /// As text, so that the status repeats it exactly.
    pub(super) hard: BTreeMap<String, String>,
    scopes: Vec<Scope>,
    scope_selector: ScopeSelector,
}

impl Indexed for Spec {}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Status {
    pub(super) hard: BTreeMap<String, String>,
    pub(super) used: BTreeMap<String, Sum>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScopeSelector {
    match_expressions: Vec<Expression>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Expression {
    scope_name: Scope,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
enum Scope {
    Terminating,
    NotTerminating,
    BestEffort,
    NotBestEffort,
    PriorityClass,
    CrossNamespacePodAffinity,
    VolumeAttributesClass,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    #[serde(other)]
    Unknown,
}

impl Status {
    /// Whether admission, which goes by the status, has other limits than `before`, or knows a usage that it did not.
    pub(crate) fn has_new_terms(&self, before: &Self) -> bool {
        self.hard != before.hard || self.used.len() > before.used.len()
    }

    pub(crate) fn uses_less(&self, before: &Self) -> bool {
        self.used
            .iter()
            .any(|(name, now)| before.used.get(name).is_some_and(|then| now.millis.0 < then.millis.0))
    }
}

impl Expression {
    fn admits(&self, value: Option<&str>) -> bool {
        let is_listed = self.values.iter().any(|it| Some(&**it) == value);
        match self.operator {
            Operator::In => is_listed,
            Operator::NotIn => !is_listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Unknown => false,
        }
    }
}

impl Spec {
    fn all_scopes(&self, holds: impl Fn(&Expression) -> bool) -> bool {
        let plain =
            |scope: &Scope| Expression { scope_name: *scope, operator: Operator::Exists, values: Vec::new() };
        self.scopes.iter().all(|scope| holds(&plain(scope)))
            && self.scope_selector.match_expressions.iter().all(holds)
    }

    /// If not, nothing can be counted.
    pub(super) fn is_understood(&self) -> bool {
        self.all_scopes(|it| it.scope_name != Scope::Unknown && it.operator != Operator::Unknown)
    }

    /// Kinds other than pods and claims are in no scope.
    pub(super) fn is_unscoped(&self) -> bool {
        self.all_scopes(|_| false)
    }

    pub(super) fn covers_pod(&self, pod: &Pod) -> bool {
        let shape = &pod.shape;
        self.all_scopes(|it| match it.scope_name {
            Scope::Terminating => shape.active_deadline_seconds.is_some(),
            Scope::NotTerminating => shape.active_deadline_seconds.is_none(),
            Scope::BestEffort => shape.is_best_effort(),
            Scope::NotBestEffort => !shape.is_best_effort(),
            Scope::PriorityClass => it.admits(shape.priority_class_name.as_deref()),
            Scope::CrossNamespacePodAffinity => pod.rare().looks_across_namespaces,
            Scope::VolumeAttributesClass | Scope::Unknown => false,
        })
    }

    /// `classes` are the VolumeAttributesClasses that a claim has, or is changing to.
    pub(super) fn covers_claim(&self, classes: &[&str]) -> bool {
        self.all_scopes(|it| {
            it.scope_name == Scope::VolumeAttributesClass
                && if classes.is_empty() {
                    it.admits(None)
                } else {
                    classes.iter().any(|class| it.admits(Some(class)))
                }
        })
    }
}
