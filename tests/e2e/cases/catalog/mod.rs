//! The cases, a file for each family of controllers.

mod accounts;
mod apps;
mod removal;

use super::Case;

pub(super) fn all() -> Vec<Case> {
    [accounts::cases(), apps::cases(), removal::cases()].into_iter().flatten().collect()
}
