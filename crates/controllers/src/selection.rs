//! Which controllers a `--controllers` list asks for.

use super::registry::{Build, ControllerSpec, ROWS};
use crate::flags::{FlagError, Settings};

pub struct Selection(Vec<&'static ControllerSpec>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no controller called {0:?}")]
pub struct UnknownController(String);

impl Selection {
    /// As in stock, the first entry that names a controller decides, and `*` decides for the rest.
    pub fn resolve(entries: &[String]) -> Result<Self, UnknownController> {
        let mut named = Vec::new();
        for entry in entries.iter().filter(|entry| *entry != "*") {
            let (name, wanted) = entry.strip_prefix('-').map_or((entry.as_str(), true), |name| (name, false));
            let row = ROWS.iter().find(|row| row.name == name || row.alias == Some(name));
            named.push((row.ok_or_else(|| UnknownController(name.into()))?.name, wanted));
        }
        let has_star = entries.iter().any(|entry| entry == "*");
        let is_wanted = |row: &&ControllerSpec| match named.iter().find(|(name, _)| *name == row.name) {
            Some((_, wanted)) => *wanted,
            None => has_star && row.by_default,
        };
        Ok(Self(ROWS.iter().filter(is_wanted).collect()))
    }

    pub fn all(&self) -> Vec<&'static str> {
        self.0.iter().map(|row| row.name).collect()
    }

    /// The selected controllers that we have.
    pub fn present(&self) -> Vec<&'static str> {
        self.builders().map(|(row, _)| row.name).collect()
    }

    /// Without those that run only while a feature gate is on.
    pub fn ungated(&self) -> Self {
        Self(self.0.iter().copied().filter(|row| !row.is_gated).collect())
    }

    /// The selected controllers that we lack, each with the reason.
    pub fn missing(&self) -> Vec<(&'static str, &'static str)> {
        self.0.iter().filter_map(|row| Some((row.name, row.build.err()?))).collect()
    }

    /// Each controller that stock knows, by itself, with its old name and its account.
    pub fn each() -> impl Iterator<Item = (Self, Option<&'static str>, Option<&'static str>)> {
        ROWS.iter().map(|row| (Self(vec![row]), row.alias, row.account))
    }

    /// Judges the flags that depend on one another.
    pub fn check(&self, settings: &Settings) -> Result<(), FlagError> {
        ROWS.iter().try_for_each(|row| (row.check)(settings, self.all().contains(&row.name)))
    }

    pub(super) fn builders(&self) -> impl Iterator<Item = (&'static ControllerSpec, Build)> {
        self.0.iter().filter_map(|row| Some((*row, row.build.ok()?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(list: &str) -> Result<Selection, UnknownController> {
        Selection::resolve(&list.split(',').map(String::from).collect::<Vec<_>>())
    }

    #[test]
    fn old_and_new_names_select_the_same_controller() {
        let selection = resolve("replicaset,deployment-controller,route").unwrap();
        assert_eq!(selection.present(), ["deployment-controller", "replicaset-controller"]);
        assert_eq!(selection.missing()[0].0, "node-route-controller");
    }

    #[test]
    fn the_first_mention_decides_and_the_star_decides_the_rest() {
        let selection = resolve("*,-deployment,deployment-controller,tokencleaner").unwrap();
        assert!(selection.present().contains(&"replicaset-controller"));
        assert!(!selection.present().contains(&"deployment-controller"));
        assert!(selection.present().contains(&"token-cleaner-controller"));
        assert!(!selection.present().contains(&"bootstrap-signer-controller"));
    }

    #[test]
    fn a_misspelt_name_is_refused_even_when_it_is_being_disabled() {
        assert_eq!(resolve("*,-deploymnet").err(), Some(UnknownController("deploymnet".into())));
    }

    #[test]
    fn the_docs_list_exactly_the_controllers_that_exist() {
        let rows =
            include_str!("../../../docs/controllers.md").lines().filter_map(|line| line.strip_prefix("| `"));
        let documented: Vec<_> = rows
            .filter_map(|row| row.split('`').next())
            .filter(|name| name.ends_with("-controller"))
            .collect();
        let everything = resolve("*,bootstrapsigner,tokencleaner,selinux-warning-controller").unwrap();
        assert_eq!(
            (Vec::from_iter(std::collections::BTreeSet::from_iter(documented)), everything.missing()),
            (everything.all(), Vec::new())
        );
    }
}
