//! Child processes that cannot be lost track of. Host mode and the sandbox both stand on this.
//!
//! A [`Child`] is one program, together with those of its descendants that its [`Reach`] takes in.
//!
//! This crate is internal, and any release may change it.

mod child;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
pub mod os;

use std::fs::File;
use std::io::PipeWriter;

use serde::{Deserialize, Serialize};

pub use self::child::Child;

/// Which of a program's descendants end with it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Reach {
    /// None.
    Process,
    /// Those that stay in its process group, or on Windows do not ask to leave its Job Object.
    #[default]
    Group,
    /// All.
    Tree,
}

/// All but the output has a meaning on Linux only.
#[derive(Default)]
pub struct Setup {
    /// For both of its streams, so that they stay in order.
    pub output: Option<PipeWriter>,
    pub mark: os::ProcessMark,
    /// The child appends its ID to this before it runs the program, so that it is never unrecorded.
    pub record: Option<File>,
    pub limits: Vec<(Resource, Limit)>,
    pub oom_score_adjust: Option<i16>,
    pub account: Option<os::Account>,
    /// Without this the kernel kills it when we die.
    pub outlives_us: bool,
}

/// What the kernel can limit, by prlimit(1)'s names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Resource {
    As,
    Core,
    Cpu,
    Data,
    Fsize,
    Memlock,
    Msgqueue,
    Nice,
    Nofile,
    Nproc,
    Rtprio,
    Rttime,
    Sigpending,
    Stack,
}

/// `None` is unlimited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    pub soft: Option<u64>,
    pub hard: Option<u64>,
}
