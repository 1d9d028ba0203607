//! The children whose flags we know: Regent, its guard, and kube-controller-manager.

use regent_host::{Config, ProcessSpec, Slip, preview_arguments};

use crate::cli::flags::{self, Arguments, Dialect, Listener};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Program {
    Stock,
    Regent,
    /// Its name has a version.
    OtherRegent,
}

impl Program {
    pub(super) fn of(spec: &ProcessSpec) -> Option<Self> {
        let name = spec.command.program.file_stem()?.to_string_lossy();
        let version = name.strip_prefix("regent-").map(|rest| rest.trim_start_matches('v'));
        match &*name {
            "regent" => Some(Self::Regent),
            _ if name.starts_with("kube-controller-manager") => Some(Self::Stock),
            _ => version?.starts_with(|c: char| c.is_ascii_digit()).then_some(Self::OtherRegent),
        }
    }
}

fn arguments(spec: &ProcessSpec, program: Program) -> Option<Arguments> {
    match &preview_arguments(spec)?[..] {
        all if program == Program::Stock => Arguments::new(Dialect::Stock, all),
        [first, rest @ ..] if first == "guard" && rest.first().is_none_or(|it| it != "install") => {
            Arguments::new(Dialect::Guard, rest)
        }
        [first, ..] if flags::is_subcommand(first) => None,
        all => Arguments::new(Dialect::Manager, all),
    }
}

/// What would make one of them exit as it starts.
pub(super) fn slips(config: &Config, is_for_this_machine: bool) -> Vec<Slip> {
    let (mut slips, mut of_files, mut listeners) =
        (Vec::new(), Vec::new(), Vec::<(&ProcessSpec, Listener)>::new());
    // After an upgrade, the file holds a release whose flags this process does not know.
    let is_current = std::env::current_exe().is_ok_and(|path| path.exists());
    for spec in &config.processes {
        let Some((program, arguments)) = Program::of(spec).and_then(|it| Some((it, arguments(spec, it)?)))
        else {
            continue;
        };
        let name = &*spec.name;
        let slip = |is_certain: bool, text: String| {
            let slip = spec.slip(spec.command.line, text);
            if is_certain { slip } else { slip.doubtful() }
        };
        if let Some(refusal) = arguments.refusal() {
            let is_certain = program != Program::OtherRegent && is_current && !spec.may_get_more_variables();
            slips.push(slip(is_certain, format!("{name} would refuse its arguments: {refusal}")));
        }
        if let Some(listener) = arguments.listener() {
            if config
                .listen
                .is_some_and(|address| listener.clashes_with(Listener { address, is_shared: false }))
            {
                slips.push(slip(
                    true,
                    format!("{name} would serve on the port of `listen`; change its --secure-port"),
                ));
            }
            if let Some((other, _)) = listeners.iter().find(|(_, other)| listener.clashes_with(*other)) {
                let mut clash = slip(
                    true,
                    format!(
                        "{} and {name} would serve on one port; give each its own --secure-port",
                        *other.name
                    ),
                );
                clash.spoils.push(other.name.value.clone());
                slips.push(clash);
            }
            listeners.push((spec, listener));
        }
        for (flag, _) in
            arguments.files().filter(|(_, file)| is_for_this_machine && spec.lacks(file.as_ref()))
        {
            let text = format!(
                "the file of {name}'s --{flag} is missing; correct the path, or list it under `waitFor`"
            );
            of_files.push(slip(spec.pre_start.is_empty(), text));
        }
        if is_for_this_machine && !arguments.names_a_server() && !spec.has_variable("KUBERNETES_SERVICE_HOST")
        {
            of_files.push(slip(
                !spec.may_get_more_variables(),
                format!("{name} has no API server; give it --kubeconfig"),
            ));
        }
    }
    slips.into_iter().chain(of_files).collect()
}
