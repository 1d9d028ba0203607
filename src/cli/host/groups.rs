//! Controller groups: the controller managers among a configuration's processes. Two Leases for one controller
//! would mean two writers.
//!
//! Messages name no Lease, whose name may come from a variable.

use std::sync::Arc;

use regent_controllers::Selection;
use regent_host::{ConfigError, ProcessSpec, preview_arguments};

use super::managers::Program;
use crate::cli::flags::{self, Assignment};

struct Group<'a> {
    spec: &'a ProcessSpec,
    /// `None` if it leads without one.
    lease: Option<(String, String)>,
    controllers: Vec<&'static str>,
}

/// Returns warnings.
pub(super) fn check(processes: &[Arc<ProcessSpec>]) -> Result<Vec<ConfigError>, ConfigError> {
    let (mut groups, mut warnings) = (Vec::<Group<'_>>::new(), Vec::new());
    for spec in processes {
        let problem = |text: String| spec.origin.error(spec.command.line, text);
        let group = match Group::of(spec) {
            Ok(Some(group)) => group,
            Ok(None) => continue,
            Err(doubt) => {
                warnings.push(problem(format!("cannot tell which controllers {} runs: {doubt}", *spec.name)));
                continue;
            }
        };
        for other in &groups {
            let both = format!("{} and {}", *other.spec.name, *spec.name);
            let mut shared = group.controllers.iter().filter(|name| other.controllers.contains(name));
            if group.lease.is_some() && group.lease == other.lease {
                let remedy = "only one leads at a time, so give each its own --leader-elect-resource-name";
                let text = format!("{both} share a Lease but run different controllers; {remedy}");
                warnings.extend((group.controllers != other.controllers).then(|| problem(text)));
            } else if let Some(name) = shared.next() {
                let more =
                    Some(shared.count()).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
                return Err(problem(format!(
                    "{both} would both run {name}{}, and share no Lease; put -{name} in the --controllers of one",
                    more.unwrap_or_default(),
                )));
            }
        }
        groups.push(group);
    }
    Ok(warnings)
}

impl<'a> Group<'a> {
    fn of(spec: &'a ProcessSpec) -> Result<Option<Self>, &'static str> {
        let Some(is_stock) = Program::of(spec).map(|it| it == Program::Stock) else { return Ok(None) };
        let arguments = preview_arguments(spec).ok_or("an envFile cannot be read yet")?;
        if arguments.first().is_some_and(|first| first.starts_with(char::is_alphabetic)) {
            return Ok(None);
        }
        let Assignment { lease, mut controllers } =
            flags::assignment(arguments).ok_or("its flags are not all understood")?;
        // Another release of stock has controllers that we do not know.
        controllers.retain(|entry| !is_stock || Selection::resolve(std::slice::from_ref(entry)).is_ok());
        let selection = Selection::resolve(&controllers).map_err(|_| "--controllers has an unknown name")?;
        // Whether those run depends on the cluster, and a file that was accepted must stay so when one is added.
        let selection = selection.ungated();
        let controllers = if is_stock { selection.all() } else { selection.present() };
        Ok(Some(Self { spec, lease, controllers }))
    }
}
