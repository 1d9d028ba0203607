//! Children on Linux.

mod account;
mod census;
mod family;
mod spawn;

pub(crate) use account::{Account, AccountError};
pub(crate) use census::{Mark, can_see_processes};
pub(crate) use family::Family;
pub(crate) use spawn::spawn;
