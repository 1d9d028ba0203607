//! Children on Linux.

mod account;
mod family;
mod process_table;
mod spawn;
pub mod warden;

pub use account::{Account, AccountError};
pub use family::Family;
pub use process_table::{ProcessMark, can_see_processes};
pub use spawn::spawn;
