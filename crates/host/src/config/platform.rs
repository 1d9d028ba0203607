//! Fits a configuration to the operating system.

use std::path::Path;
use std::sync::Arc;

use super::values::At;
use super::{ConfigError, LogFile, MonitorSpec, Name, Origin, ProcessSpec};
use crate::os;

/// What not every system has.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Setting {
    #[error("limits")]
    Limits,
    #[error("oomScoreAdjust")]
    OomScore,
    #[error("user")]
    User,
    #[error("repair.signal")]
    DumpSignal,
}

pub(super) fn adapt(
    processes: &mut [Arc<ProcessSpec>],
    monitors: &[Arc<MonitorSpec>],
    state_dir: &Path,
) -> Result<(), ConfigError> {
    for spec in processes {
        let used = [
            (!spec.limits.is_empty()).then_some(Setting::Limits),
            spec.oom_score_adjust.map(|_| Setting::OomScore),
            spec.user.as_ref().map(|_| Setting::User),
        ];
        used.into_iter().flatten().try_for_each(|setting| allow(setting, &spec.name, &spec.origin))?;
        if let Some(value) = os::default_log(state_dir, &spec.name).filter(|_| spec.log.is_none()) {
            Arc::make_mut(spec).log = Some(LogFile::usual(At { value, line: spec.name.line }));
        }
    }
    let mut signalled = monitors.iter().filter(|spec| spec.repair.signal.is_some());
    signalled.try_for_each(|spec| allow(Setting::DumpSignal, &spec.unit, &spec.origin))
}

fn allow(setting: Setting, name: &At<Name>, origin: &Origin) -> Result<(), ConfigError> {
    let refuse =
        |reason| Err(origin.error(name.line, format!("{reason}; remove `{setting}` from {}", name.value)));
    os::objection(setting).map_or(Ok(()), refuse)
}
