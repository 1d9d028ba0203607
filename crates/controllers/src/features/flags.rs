//! `--feature-gates` and `--emulated-version`.

use std::collections::BTreeMap;

use regent_base::flag::{Fix, Given, boolean, invalid};

use super::gates::{ROWS, Row, Support};
use super::{Features, Release};

/// Every gate that kube-controller-manager has had from the oldest release that we know to the newest.
const NAMES: &str = include_str!("names.txt");

#[derive(Clone, Debug, Default)]
pub struct FeatureFlags {
    gates: BTreeMap<String, bool>,
    emulated: Option<Release>,
}

impl FeatureFlags {
    pub fn set_gates(&mut self, given: Given<'_>) -> Result<(), Fix> {
        for entry in given.list()?.iter().map(|entry| entry.trim()).filter(|entry| !entry.is_empty()) {
            let pair = entry.strip_prefix("kube:").unwrap_or(entry).split_once('=');
            let (name, value) = pair.ok_or_else(|| invalid(entry, "use NAME=true or NAME=false"))?;
            self.gates.insert(known(name.trim())?.into(), boolean(value.trim())?);
        }
        // The server's release is not known yet. What a group adds on a later one shows in the status.
        ROWS.iter().try_for_each(|row| match (row.support, self.chosen(row, Release::TESTED)) {
            (Support::AlwaysOn, Some(false)) => Err(cannot(row, false)),
            (Support::Lacks(_), Some(true)) => Err(cannot(row, true)),
            _ => Ok(()),
        })
    }

    pub fn set_emulated_version(&mut self, given: Given<'_>) -> Result<(), Fix> {
        let (oldest, newest) = (Release::OLDEST_EMULATED, Release::NEWEST);
        for entry in given.list()? {
            let release = entry.trim().trim_start_matches("kube=").parse().ok();
            let release = release.filter(|release| (oldest..=newest).contains(release));
            let fix = || invalid(&entry, format!("use a release from {oldest} to {newest}"));
            self.emulated = Some(release.ok_or_else(fix)?);
        }
        Ok(())
    }

    /// The release to behave as: never a newer one than the server's.
    pub(super) fn release(&self, server: Release) -> Release {
        self.emulated.map_or(server, |emulated| emulated.min(server))
    }

    pub(crate) fn features(&self, server: Release) -> Features {
        let release = self.release(server).nearest_known();
        let gates = self.wanted(release).filter_map(|row| match row.support {
            Support::Follows(gate) => Some(gate),
            Support::AlwaysOn | Support::Lacks(_) => None,
        });
        gates.fold(Features { release, gates: 0 }, Features::with)
    }

    /// The gates that kube-controller-manager of `release` would have on.
    pub(super) fn wanted(&self, release: Release) -> impl Iterator<Item = &'static Row> {
        ROWS.iter()
            .filter(move |row| self.chosen(row, release).unwrap_or(row.stage(release).is_on_by_default()))
    }

    fn chosen(&self, row: &Row, release: Release) -> Option<bool> {
        self.gates.get(row.name).or_else(|| self.gates.get(row.stage(release).group()?)).copied()
    }
}

/// Stock refuses any other, so accepting it would make a rollback crash.
fn known(name: &str) -> Result<&'static str, Fix> {
    let names = || NAMES.lines().chain(["AllAlpha", "AllBeta"]);
    names().find(|known| *known == name).ok_or_else(|| {
        let distance = |known: &&str| strsim::osa_distance(&known.to_lowercase(), &name.to_lowercase());
        let (oldest, newest) = (Release::OLDEST, Release::NEWEST);
        let fix = match names().min_by_key(distance).filter(|nearest| distance(nearest) <= 3) {
            Some(nearest) => format!("did you mean {nearest}?"),
            None => "leave it out".into(),
        };
        invalid(name, format!("Kubernetes {oldest} to {newest} has no such gate; {fix}"))
    })
}

fn cannot(Row { name, .. }: &Row, wanted: bool) -> Fix {
    format!("Regent cannot behave as with {name}={wanted}; set {name}={}", !wanted)
}
