//! Child processes that cannot be lost track of. Host mode and the sandbox both stand on this.
//!
//! A [`Child`] is one program, together with those of its descendants that its [`Reach`] takes in.

mod child;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
pub(crate) mod os;

use std::fs::File;
use std::io::PipeWriter;

use serde::{Deserialize, Serialize};

pub(crate) use self::child::Child;

/// Which of a program's descendants end with it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Reach {
    /// None.
    Process,
    /// Those that stay in its process group, or on Windows do not ask to leave its Job Object.
    #[default]
    Group,
    /// All.
    Tree,
}

/// All but the output has a meaning on Linux only.
#[cfg_attr(windows, expect(dead_code))]
#[derive(Default)]
pub(crate) struct Setup {
    /// For both of its streams, so that they stay in order.
    pub(crate) output: Option<PipeWriter>,
    pub(crate) mark: os::Mark,
    /// The child appends its ID to this before it runs the program, so that it is never unrecorded.
    pub(crate) record: Option<File>,
    pub(crate) limits: Vec<(Resource, Limit)>,
    pub(crate) oom_score_adjust: Option<i16>,
    pub(crate) account: Option<os::Account>,
    /// Without this the kernel kills it when we die.
    pub(crate) outlives_us: bool,
}

/// What the kernel can limit, by prlimit(1)'s names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Resource {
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
pub(crate) struct Limit {
    pub(crate) soft: Option<u64>,
    pub(crate) hard: Option<u64>,
}
