//! `regent host`, with real processes and signals.

mod groups;
mod leftovers;
mod node_ip;
mod notify;
mod operating;
mod output;
mod probes;
mod processes;
pub mod rig;
mod settings;
mod slips;
pub mod systemd;
mod wine;
