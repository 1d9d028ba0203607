//! Under a real systemd: as a service, and as the monitor of others.

pub mod machine;
mod monitors;
mod service;
