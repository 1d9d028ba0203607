//! A scenario's place in a batch.

use std::fmt;

use serde_json::Value;

use crate::differential::text;

/// No generated suffix or digest has these two letters.
const PREFIX: &str = "ex";
const DIGITS: usize = 4;

/// It is shown as its Namespace, which is also a part of the names of its other objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(pub usize);

impl Slot {
    pub const LABEL: &str = "scenario";

    pub fn named_in(text: &str) -> Option<Self> {
        let number = |(at, _)| {
            text.get(at + PREFIX.len()..)?
                .get(..DIGITS)
                .filter(|it: &&str| it.bytes().all(|b| b.is_ascii_digit()))
        };
        text.match_indices(PREFIX).find_map(number).map(|digits| Self(digits.parse().unwrap()))
    }

    pub fn of(object: &Value) -> Option<Self> {
        let metadata = &object["metadata"];
        let places = [
            &metadata["namespace"],
            &metadata["name"],
            &metadata["labels"][Self::LABEL],
            &object["spec"]["nodeName"],
        ];
        places.into_iter().find_map(|it| Self::named_in(text(it)))
    }

    /// Inside the cluster's range for Services.
    pub fn services(self) -> String {
        format!("10.{}.{}", 97 + self.0 / 256, self.0 % 256)
    }

    /// Outside any range of the cluster.
    pub fn range(self) -> String {
        format!("10.{}.{}", 33 + self.0 / 256, self.0 % 256)
    }

    pub fn fill(self, text: &str) -> String {
        text.replace("{ns}", &self.to_string())
            .replace("{services}", &self.services())
            .replace("{range}", &self.range())
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{:0DIGITS$}", self.0)
    }
}
