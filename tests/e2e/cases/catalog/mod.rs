//! The cases, a file for each family of controllers.

mod accounts;
mod apps;
mod batch;
mod cluster;
mod removal;
mod scaling;
mod storage;

use super::Case;

pub(super) fn all() -> Vec<Case> {
    [
        accounts::cases(),
        apps::cases(),
        batch::cases(),
        removal::cases(),
        scaling::cases(),
        cluster::cases(),
        storage::cases(),
    ]
    .into_iter()
    .flatten()
    .collect()
}
