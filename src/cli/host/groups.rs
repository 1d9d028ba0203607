//! Controller groups: the controller managers among a configuration's processes. Two Leases for one controller
//! would mean two writers.
//!
//! Messages name no Lease and quote no argument, since those may come from variables.

use std::net::SocketAddr;

use regent_controllers::Selection;
use regent_host::{Config, ConfigError, ProcessSpec, Slip, preview_arguments};

use crate::cli::flags::{self, Assignment, Listener};

const STOCK: &str = "kube-controller-manager";

struct Group<'a> {
    spec: &'a ProcessSpec,
    /// `None` if it leads without one.
    lease: Option<(String, String)>,
    controllers: Vec<&'static str>,
    listener: Option<Listener>,
}

/// Returns warnings.
pub(super) fn check(config: &Config, is_for_this_machine: bool) -> Result<Vec<Slip>, ConfigError> {
    let (mut groups, mut warnings) = (Vec::<Group<'_>>::new(), Vec::new());
    for spec in &config.processes {
        let (name, line) = (&*spec.name, spec.command.line);
        let doubt = |text: String| Slip { spoils: Vec::new(), ..spec.slip(line, text) };
        let Some(program) = Program::of(spec) else { continue };
        let arguments = preview_arguments(spec);
        if arguments.iter().flatten().next().is_some_and(|first| flags::is_subcommand(first)) {
            continue;
        }
        let refusal = arguments
            .clone()
            .and_then(|it| flags::refusal(it, program != Program::Stock, is_for_this_machine));
        if let Some(refusal) = &refusal {
            let text = format!("{name} would refuse its arguments: {refusal}");
            // Another release may have flags that this one lacks.
            warnings.push(if program == Program::OtherRegent { doubt(text) } else { spec.slip(line, text) });
        }
        let group = match Group::of(spec, program, arguments) {
            Ok(group) => group,
            Err(why) => {
                warnings.extend(
                    refusal
                        .is_none()
                        .then(|| doubt(format!("cannot tell which controllers {name} runs: {why}"))),
                );
                continue;
            }
        };
        if config.listen.is_some_and(|ours| group.takes(ours)) {
            warnings.push(
                spec.slip(
                    line,
                    format!("{name} would serve on the port of `listen`; change its --secure-port"),
                ),
            );
        }
        let problem = |text: String| spec.origin.error(line, text);
        for other in &groups {
            if other.listener.is_some_and(|it| {
                group.takes(it.address) && !(it.is_shared && group.listener.is_some_and(|it| it.is_shared))
            }) {
                let mut slip = spec.slip(
                    line,
                    format!(
                        "{} and {name} would serve on one port; give each its own --secure-port",
                        *other.spec.name
                    ),
                );
                slip.spoils.push(other.spec.name.value.clone());
                warnings.push(slip);
            }
            let both = format!("{} and {}", *other.spec.name, *spec.name);
            let mut shared = group.controllers.iter().filter(|name| other.controllers.contains(name));
            if group.lease.is_some() && group.lease == other.lease {
                let remedy = "only one leads at a time, so give each its own --leader-elect-resource-name";
                let text = format!("{both} share a Lease but run different controllers; {remedy}");
                warnings.extend((group.controllers != other.controllers).then(|| doubt(text)));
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

#[derive(Clone, Copy, PartialEq, Eq)]
enum Program {
    Stock,
    Regent,
    /// Its name has a version.
    OtherRegent,
}

impl Program {
    fn of(spec: &ProcessSpec) -> Option<Self> {
        let name = spec.command.program.file_stem()?.to_string_lossy();
        let version = name.strip_prefix("regent-").map(|rest| rest.trim_start_matches('v'));
        match &*name {
            "regent" => Some(Self::Regent),
            _ if name.starts_with(STOCK) => Some(Self::Stock),
            _ => version?.starts_with(|c: char| c.is_ascii_digit()).then_some(Self::OtherRegent),
        }
    }
}

impl<'a> Group<'a> {
    fn takes(&self, other: SocketAddr) -> bool {
        self.listener.is_some_and(|Listener { address, .. }| {
            address.port() == other.port()
                && (address.ip() == other.ip()
                    || address.ip().is_unspecified()
                    || other.ip().is_unspecified())
        })
    }

    fn of(
        spec: &'a ProcessSpec,
        program: Program,
        arguments: Option<Vec<String>>,
    ) -> Result<Self, &'static str> {
        let (is_stock, arguments) =
            (program == Program::Stock, arguments.ok_or("an envFile cannot be read yet")?);
        let Assignment { lease, mut controllers, listener } =
            flags::assignment(arguments).ok_or("its flags are not all understood")?;
        // Another release of stock has controllers that we do not know.
        controllers.retain(|entry| !is_stock || Selection::resolve(std::slice::from_ref(entry)).is_ok());
        let selection = Selection::resolve(&controllers).map_err(|_| "--controllers has an unknown name")?;
        // Whether those run depends on the cluster, and a file that was accepted must stay so when one is added.
        let selection = selection.ungated();
        let controllers = if is_stock { selection.all() } else { selection.present() };
        Ok(Self { spec, lease, controllers, listener })
    }
}
