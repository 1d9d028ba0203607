//! The cases, a file for each family of controllers.

mod accounts;
mod apps;
mod batch;
mod removal;
mod scaling;

use super::Case;

pub(super) fn all() -> Vec<Case> {
    [accounts::cases(), apps::cases(), batch::cases(), removal::cases(), scaling::cases()]
        .into_iter()
        .flatten()
        .collect()
}
