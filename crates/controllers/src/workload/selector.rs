//! Label selectors.

use regent_runtime::api::is_safe_to_encode;
use regent_runtime::view::{Labels, Text};
use serde::Deserialize;

#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Wire")]
pub(crate) struct Selector {
    labels: Labels,
    expressions: Vec<Expression>,
    may_be_empty: bool,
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
    /// Only the written form has these two.
    #[serde(skip)]
    Above(i64),
    #[serde(skip)]
    Below(i64),
    #[serde(other)]
    Unknown,
}

impl From<Wire> for Selector {
    fn from(wire: Wire) -> Self {
        match wire {
            Wire::Plain(labels) => Self { labels, ..Self::default() },
            Wire::Full { match_labels, match_expressions } => {
                Self { labels: match_labels, expressions: match_expressions, may_be_empty: false }
            }
        }
    }
}

impl Expression {
    /// `key`, `!key`, `key!=value`, `key>1`, `key<1`, `key in (a,b)` or `key notin (a,b)`.
    fn parse(text: &str) -> Option<Self> {
        let (key, operator, values) = if let Some((head, list)) = text.split_once('(') {
            let (key, operator) = match head.trim_end().rsplit_once(' ')? {
                (key, "in") => (key, Operator::In),
                (key, "notin") => (key, Operator::NotIn),
                _ => return None,
            };
            (key, operator, list.strip_suffix(')')?.split(',').collect())
        } else if let Some((key, value)) = text.split_once("!=") {
            (key, Operator::NotIn, vec![value])
        } else if let Some((key, value)) = text.split_once('=') {
            (key, Operator::In, vec![value.strip_prefix('=').unwrap_or(value)])
        } else if let Some((key, bound)) = text.split_once('>') {
            (key, Operator::Above(bound.trim().parse().ok()?), Vec::new())
        } else if let Some((key, bound)) = text.split_once('<') {
            (key, Operator::Below(bound.trim().parse().ok()?), Vec::new())
        } else if let Some(key) = text.strip_prefix('!') {
            (key, Operator::DoesNotExist, Vec::new())
        } else {
            (text, Operator::Exists, Vec::new())
        };
        let is_plain = |text: &str| is_safe_to_encode(&kube::core::Expression::Exists(text.into()).into());
        let word = |text: &str| Some(text.trim()).filter(|it| is_plain(it)).map(Text::from);
        let values = values.into_iter().map(word).collect::<Option<_>>()?;
        Some(Self { key: word(key).filter(|key| !key.is_empty())?, operator, values })
    }
}

/// The written form. One that is not understood must not be sent to the server.
impl std::fmt::Display for Selector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let labels = self.labels.iter().map(|(key, value)| format!("{key}={value}"));
        let expressions =
            self.expressions.iter().map(|Expression { key, operator, values }| match operator {
                Operator::In => format!("{key} in ({})", values.join(",")),
                Operator::NotIn => format!("{key} notin ({})", values.join(",")),
                Operator::Exists | Operator::Unknown => key.to_string(),
                Operator::DoesNotExist => format!("!{key}"),
                Operator::Above(bound) => format!("{key}>{bound}"),
                Operator::Below(bound) => format!("{key}<{bound}"),
            });
        f.write_str(&Vec::from_iter(labels.chain(expressions)).join(","))
    }
}

impl Selector {
    /// The form that a scale subresource has. `None` if it is empty or malformed.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut is_in_list = false;
        let terms = text.split(|sign| {
            is_in_list = sign == '(' || (is_in_list && sign != ')');
            sign == ',' && !is_in_list
        });
        let expressions = terms.map(|term| Expression::parse(term.trim())).collect::<Option<_>>()?;
        Some(Self { expressions, ..Self::default() })
    }

    /// For a field where only an absent selector matches nothing.
    pub(crate) fn everything_if_empty<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Option::<Self>::deserialize(from)?
            .map(|given| Self { may_be_empty: true, ..given })
            .unwrap_or_default())
    }

    /// An empty selector matches nothing: no workload may claim a whole Namespace.
    pub(crate) fn matches(&self, labels: &Labels) -> bool {
        let holds = |Expression { key, operator, values }: &Expression| {
            let value = labels.get(key);
            let is_listed = || values.iter().any(|listed| Some(&**listed) == value);
            let number = || value?.parse::<i64>().ok();
            match operator {
                Operator::In => is_listed(),
                Operator::NotIn => !is_listed(),
                Operator::Exists => value.is_some(),
                Operator::DoesNotExist => value.is_none(),
                Operator::Above(bound) => number().is_some_and(|it| it > *bound),
                Operator::Below(bound) => number().is_some_and(|it| it < *bound),
                Operator::Unknown => false,
            }
        };
        !self.is_empty() && labels.includes(&self.labels) && self.expressions.iter().all(holds)
    }

    /// If not, it matches nothing, and that says nothing about what it was meant to match.
    pub(crate) fn is_understood(&self) -> bool {
        self.expressions.iter().all(|it| it.operator != Operator::Unknown)
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// A label that every match has, by which matches can be looked up.
    pub(crate) fn required_label<'a>(&'a self) -> Option<(&'a str, &'a str)> {
        let only = |it: &'a Expression| match (&it.operator, &it.values[..]) {
            (Operator::In, [value]) => Some((&*it.key, &**value)),
            _ => None,
        };
        self.labels.iter().next().or_else(|| self.expressions.iter().find_map(only))
    }
}
