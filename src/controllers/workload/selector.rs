//! Label selectors.

use serde::Deserialize;

use crate::cache::{Labels, Text};

#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Wire")]
pub(crate) struct Selector {
    labels: Labels,
    expressions: Vec<Expression>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Wire {
    /// A ReplicationController's or a Service's.
    Plain(Labels),
    #[serde(rename_all = "camelCase")]
    Full {
        #[serde(default)]
        match_labels: Labels,
        #[serde(default)]
        match_expressions: Vec<Expression>,
    },
}

#[derive(Debug, PartialEq, Eq, Deserialize)]
struct Expression {
    key: Text,
    operator: Operator,
    #[serde(default)]
    values: Vec<Text>,
}

#[derive(Debug, PartialEq, Eq, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl From<Wire> for Selector {
    fn from(wire: Wire) -> Self {
        match wire {
            Wire::Plain(labels) => Self { labels, expressions: Vec::new() },
            Wire::Full { match_labels, match_expressions } => {
                Self { labels: match_labels, expressions: match_expressions }
            }
        }
    }
}

impl Selector {
    /// An empty selector matches nothing: no workload may claim a whole Namespace.
    pub(crate) fn matches(&self, labels: &Labels) -> bool {
        let holds = |Expression { key, operator, values }: &Expression| {
            let value = labels.get(key);
            let is_listed = || values.iter().any(|listed| Some(&**listed) == value);
            match operator {
                Operator::In => is_listed(),
                Operator::NotIn => !is_listed(),
                Operator::Exists => value.is_some(),
                Operator::DoesNotExist => value.is_none(),
            }
        };
        *self != Self::default() && labels.includes(&self.labels) && self.expressions.iter().all(holds)
    }

    /// A label that every match has, by which matches can be looked up.
    pub(crate) fn required_label(&self) -> Option<(&str, &str)> {
        self.labels.iter().next()
    }
}
