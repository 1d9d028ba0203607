//! From arguments to a configuration.

use std::ffi::OsString;

use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgAction, ArgMatches, Command};

use super::{Effect, Flag, Given, Kind, SECTIONS, Section, Target, UsageError, all};
use crate::cli::config::Config;

/// `cli::main` runs them, and they parse their own arguments. They are here for the help and for suggestions.
const SUBCOMMANDS: [(&str, &str); 9] = [
    ("check", "say whether this cluster is safe to move to Regent with these flags"),
    ("dev", "run a local API server with simulated nodes and two replicas"),
    ("fence", "print the admission policy that refuses a deposed leader's writes"),
    ("guard", "run another program, such as kube-scheduler, with one writer at a time"),
    ("host", "supervise processes on this machine"),
    ("status", "show who leads, and how one replica's controllers are doing"),
    ("why", "explain why an object is stuck, or list all that are"),
    ("help", "print this help, or that of a command"),
    ("version", "print the version"),
];

pub(in crate::cli) enum Request {
    Help,
    Version,
    Run(Box<Config>),
}

pub(in crate::cli) fn is_subcommand(word: &str) -> bool {
    SUBCOMMANDS.iter().any(|(name, _)| *name == word)
}

pub(in crate::cli) fn help() -> String {
    command().render_help().to_string()
}

pub(in crate::cli) fn parse(arguments: Vec<OsString>) -> Result<Request, UsageError> {
    let matches = command().try_get_matches_from(normalize(arguments)?).map_err(|error| explain(&error))?;
    if let Some(name) = matches.subcommand_name() {
        return Err(UsageError::Syntax(format!("the command {name} must come before every flag")));
    }
    if Given(&values(&matches, "help")).bool() == Ok(true) {
        return Ok(Request::Help);
    }
    match Given(&values(&matches, "version")) {
        version if version.text() == "raw" || version.bool() == Ok(true) => return Ok(Request::Version),
        version if version.0.is_empty() || version.bool() == Ok(false) => {}
        _ => {
            return Err(UsageError::flag(
                "version",
                "the reported version cannot be set; leave the flag out",
            ));
        }
    }
    Ok(Request::Run(Box::new(read(&SECTIONS, &matches)?.complete()?)))
}

pub(super) fn read(sections: &'static [Section], matches: &ArgMatches) -> Result<Config, UsageError> {
    let mut config = Config::default();
    for flag in sections.iter().flat_map(|(_, flags)| flags) {
        flag.read(values(matches, flag.name), &mut config).map_err(|fix| UsageError::flag(flag.name, fix))?;
    }
    Ok(config)
}

/// What a controller manager, ours or stock, is told to run, and under which Lease.
pub(in crate::cli) struct Assignment {
    pub(in crate::cli) lease: Option<(String, String)>,
    pub(in crate::cli) controllers: Vec<String>,
}

/// Reads only the flags that decide that, so it takes those that only stock would honour.
pub(in crate::cli) fn assignment(arguments: Vec<String>) -> Option<Assignment> {
    const DECIDING: [&str; 4] =
        ["controllers", "leader-elect", "leader-elect-resource-name", "leader-elect-resource-namespace"];
    let ((matches, _), mut config) = (match_known(arguments)?, Config::default());
    for flag in all().filter(|flag| DECIDING.contains(&flag.name)) {
        flag.read(values(&matches, flag.name), &mut config).ok()?;
    }
    let lease = config.lease.elect.then_some((config.lease.namespace, config.lease.name));
    Some(Assignment { lease, controllers: config.controllers })
}

/// Another manager's command line, with a complaint for each flag that Regent would refuse.
pub(in crate::cli) fn read_leniently(arguments: Vec<String>) -> Option<(Config, Vec<String>)> {
    let ((matches, unknown), mut config) = (match_known(arguments)?, Config::default());
    let mut refused = Vec::from_iter(unknown.iter().map(|name| format!("--{name}: Regent has no such flag")));
    // That one's file is on the other manager's machine.
    for flag in all().filter(|flag| flag.name != "allow-metric-labels-manifest") {
        let refusal = flag.read(values(&matches, flag.name), &mut config).err();
        refused.extend(refusal.map(|fix| UsageError::flag(flag.name, fix).to_string()));
    }
    refused.extend(config.selection().err().map(|error| error.to_string()));
    Some((config, refused))
}

/// Also returns the names that we do not know, as another release of stock has them.
fn match_known(arguments: Vec<String>) -> Option<(ArgMatches, Vec<String>)> {
    let mut arguments = normalize(arguments.into_iter().map(OsString::from).collect()).ok()?;
    let name = |argument: &str| Some(argument.strip_prefix("--")?.split('=').next()?.to_owned());
    let unknown =
        arguments.extract_if(.., |it| name(it).is_some_and(|name| all().all(|flag| flag.name != name)));
    let unknown = unknown.filter_map(|argument| name(&argument)).collect();
    Some((command().try_get_matches_from(arguments).ok()?, unknown))
}

impl Flag {
    fn read(&'static self, mut values: Vec<String>, config: &mut Config) -> Result<(), String> {
        let is_given = !values.is_empty();
        if !is_given {
            if self.default.is_empty() {
                return Ok(());
            }
            values.push(self.default.into());
        }
        config.values.insert(self.name, values.clone());
        let given = Given(&values);
        given.validate(self.kind)?;
        // A burst means nothing without a rate, whose row comes first.
        let idle = self.name == "kube-api-burst" && config.qps.is_none() && is_given;
        match self.effect {
            Effect::Honoured if !idle => {}
            _ => config.without_effect.push(self),
        }
        match self.target {
            Target::Config(apply) => apply(config, given),
            Target::Controller(flag) => config.settings.set(flag, given),
        }
    }

    fn argument(&self) -> Arg {
        let help = match (self.effect, self.default) {
            (Effect::Honoured, "") => self.about.to_owned(),
            (Effect::Honoured, default) => format!("{} [default: {default}]", self.about),
            (Effect::None, _) => format!("no effect: {}", self.about),
        };
        argument(self.name, self.kind).help(help).short((self.name == "v").then_some('v'))
    }
}

fn argument(name: &'static str, kind: Kind) -> Arg {
    let argument =
        Arg::new(name).long(name).action(ArgAction::Append).value_name(format!("{kind:?}").to_lowercase());
    match kind {
        Kind::Bool => argument.num_args(0..=1).require_equals(true).default_missing_value("true"),
        _ => argument.allow_hyphen_values(true),
    }
}

pub(super) fn arguments(sections: &[Section]) -> impl Iterator<Item = Arg> {
    sections.iter().flat_map(|(title, flags)| flags.iter().map(|flag| flag.argument().help_heading(*title)))
}

fn command() -> Command {
    Command::new("regent")
        .about("A Kubernetes controller manager that takes kube-controller-manager's flags.")
        .override_usage("regent [flags]\n       regent COMMAND [flags]")
        .subcommands(SUBCOMMANDS.map(|(name, about)| Command::new(name).about(about)))
        .disable_help_subcommand(true)
        .no_binary_name(true)
        .disable_help_flag(true)
        .max_term_width(110)
        .arg(argument("help", Kind::Bool).short('h').help("print this help"))
        .arg(argument("version", Kind::Bool).help("print the version"))
        .args(arguments(&SECTIONS))
}

fn values(matches: &ArgMatches, name: &str) -> Vec<String> {
    matches.get_many::<String>(name).into_iter().flatten().cloned().collect()
}

/// Spells names with hyphens, and drops the empty arguments that templates leave behind.
pub(super) fn normalize(arguments: Vec<OsString>) -> Result<Vec<String>, UsageError> {
    let mut normal = Vec::new();
    let mut is_value = false;
    for argument in arguments {
        let mut argument = argument
            .into_string()
            .map_err(|argument| UsageError::Syntax(format!("the argument {argument:?} is not UTF-8")))?;
        if !std::mem::take(&mut is_value) {
            if argument.is_empty() {
                continue;
            }
            if argument.starts_with("--") {
                let end = argument.find('=').unwrap_or(argument.len());
                argument.replace_range(..end, &argument[..end].replace('_', "-"));
            }
            let name = argument.strip_prefix("--");
            is_value =
                argument == "-v" || all().any(|flag| Some(flag.name) == name && flag.kind != Kind::Bool);
        }
        normal.push(argument);
    }
    Ok(normal)
}

fn explain(error: &clap::Error) -> UsageError {
    let context = |kind| error.get(kind).map(ToString::to_string);
    let argument =
        context(ContextKind::InvalidArg).or(context(ContextKind::InvalidSubcommand)).unwrap_or_default();
    if let Some(similar) = context(ContextKind::SuggestedSubcommand) {
        return UsageError::Syntax(format!("unknown command {argument:?}; did you mean {similar}?"));
    }
    UsageError::Syntax(match (error.kind(), context(ContextKind::SuggestedArg)) {
        (ErrorKind::UnknownArgument, Some(similar)) => {
            format!("unknown flag {argument}; did you mean {similar}?")
        }
        (ErrorKind::UnknownArgument, None) if argument.starts_with('-') => format!("unknown flag {argument}"),
        (ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand, None) => {
            format!("unexpected argument {argument:?}; a boolean flag takes its value as --flag=false")
        }
        _ => format!("{argument} needs a value"),
    })
}
