//! `--enable-leader-migration`, which moves controllers to a cloud-controller-manager under a second Lease.
//!
//! Regent has none of the controllers that stock moves by default, so it leaves that Lease to their new home.

use std::path::Path;

use regent_base::reload::read_file;
use regent_controllers::Selection;
use serde::Deserialize;

use super::flags::UsageError;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Configuration {
    controller_leaders: Vec<ControllerLeader>,
}

#[derive(Deserialize)]
struct ControllerLeader {
    name: String,
}

/// Refuses a configuration that moves a controller which Regent would run, since it could then run twice.
pub(super) fn check(path: &Path, selection: &Selection) -> Result<(), UsageError> {
    let refuse = |problem: String| UsageError::flag("leader-migration-config", problem);
    let file = read_file(path).map_err(|error| refuse(format!("{error}; name a readable file")))?;
    let configuration: Configuration = serde_saphyr::from_slice(&file).map_err(|_| {
        refuse("the file must be a LeaderMigrationConfiguration with controllerLeaders".into())
    })?;
    let running = selection.present();
    // A name that stock does not know is another program's.
    let moved =
        configuration.controller_leaders.into_iter().filter_map(|it| Selection::resolve(&[it.name]).ok());
    match moved.flat_map(|it| it.present()).find(|name| running.contains(name)) {
        None => Ok(()),
        Some(name) => Err(refuse(format!(
            "Regent holds no migration Lease, so {name} could run twice; \
             turn it off in --controllers, or finish that migration with kube-controller-manager"
        ))),
    }
}
