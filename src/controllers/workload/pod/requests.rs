//! The resources that a pod asks for while it runs.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::cache::{Text, interned};
use crate::controllers::workload::quantity::Millis;

/// Amounts stay text, since one that we cannot read must not keep a pod out of the cache.
type Amounts = Option<BTreeMap<Text, Text>>;

#[derive(Debug, Default, Deserialize)]
pub(crate) struct Requests {
    /// With the sidecars.
    containers: Vec<(Text, Amounts)>,
    pod: Amounts,
    overhead: Amounts,
}

interned!(Requests);

impl Requests {
    /// Of one container, or of all. `None` if any has none, unless the pod has requests as a whole.
    pub(crate) fn of(&self, resource: &str, container: Option<&str>) -> Option<Millis> {
        let amount = |amounts: &Amounts| Some(Millis::parse(amounts.as_ref()?.get(resource)?)?.0);
        let each = self.containers.iter().map(|(_, own)| amount(own));
        let total = match container {
            Some(wanted) => amount(&self.containers.iter().find(|(name, _)| **name == *wanted)?.1)?,
            None if self.pod.is_none() => each.sum::<Option<_>>()?,
            None => {
                amount(&self.pod).unwrap_or_else(|| each.flatten().sum())
                    + amount(&self.overhead).unwrap_or(0)
            }
        };
        Some(Millis(total))
    }
}
