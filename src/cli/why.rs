//! `regent why`, which is also the plug-in `kubectl why`.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fmt::Write;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use jiff::Timestamp;
use regent_base::duration::brief;
use regent_base::lifecycle::Exit;
use regent_base::log::one_line;
use regent_controllers::why::{Answer, Error, Finding, Group, Inquiry, State, Survey};
use regent_runtime::unstable;

use super::flags::UsageError;
use super::subcommand::{self, Failure};
use super::{kubeconfig, server_version, table};
use crate::api::Path;

/// Under this name the program is the plug-in.
pub(super) const PLUGIN: &str = "kubectl-why";
const TIMEOUT: Duration = Duration::from_secs(15);
/// JSON has all of both.
const LONGEST_MESSAGE: usize = 600;
const MOST_IN_A_GROUP: usize = 20;

pub(super) fn run(name: &'static str, arguments: &[OsString]) -> Exit {
    subcommand::run(command(name), arguments, |matches| subcommand::block_on(ask(matches)))
}

fn command(name: &'static str) -> Command {
    let option = |name: &'static str, value: &'static str, help: &'static str| {
        Arg::new(name).long(name).value_name(value).help(help)
    };
    Command::new(name).about("Explain why an object is stuck, or list all that are. It only reads.").args([
        Arg::new("object")
            .value_name("KIND/NAME")
            .num_args(1..=2)
            .help("such as deploy/web, or `deploy web`; without it, all that is stuck"),
        option("namespace", "NAME", "the Namespace [default: that of the context]").short('n'),
        Arg::new("all-namespaces")
            .long("all-namespaces")
            .short('A')
            .action(ArgAction::SetTrue)
            .conflicts_with("object")
            .help("list what is stuck in the whole cluster"),
        option("context", "NAME", "the kubeconfig's context [default: the current one]"),
        option("kubeconfig", "FILE", "your credentials [default: $KUBECONFIG, or ~/.kube/config]")
            .value_parser(value_parser!(PathBuf)),
        option("output", "FORM", "the form of the answer")
            .short('o')
            .value_parser(["text", "json"])
            .default_value("text"),
    ])
}

fn object(matches: &ArgMatches) -> Result<Option<(&str, &str)>, Failure> {
    let words = Vec::from_iter(matches.get_many::<String>("object").into_iter().flatten());
    let named = match words[..] {
        [] => return Ok(None),
        [one] => one.split_once('/'),
        [kind, name] => Some((&**kind, &**name)),
        _ => None,
    };
    let named = named.filter(|(kind, name)| Path::is_segment(kind) && Path::is_segment(name));
    named.map(Some).ok_or_else(|| {
        Failure::Refused("name one object, as KIND/NAME or KIND NAME, or none to list what is stuck".into())
    })
}

async fn ask(matches: &ArgMatches) -> Result<String, Failure> {
    let text = |name| matches.get_one::<String>(name).map(String::as_str).filter(|it| !it.is_empty());
    let object = object(matches)?;
    let config = kubeconfig::personal(matches.get_one("kubeconfig"), text("context"))?;
    let namespace = text("namespace").unwrap_or(&config.default_namespace);
    if !Path::is_segment(namespace) {
        return Err(UsageError::flag("namespace", "no Namespace can have that name; check it").into());
    }
    let api = unstable::reader(&config, "why").map_err(|error| UsageError::flag("kubeconfig", error))?;
    let unreachable = |why: String| {
        Failure::Other(format!(
            "cannot reach {}: {why}; check the kubeconfig and --context",
            config.cluster_url
        ))
    };
    let version = tokio::time::timeout(TIMEOUT, unstable::get_with_time(&api, Path::root("version"))).await;
    let (version, time) = version
        .map_err(|_| unreachable(format!("no answer in {TIMEOUT:?}")))?
        .map_err(|error| unreachable(error.to_string()))?;
    // Ours is the finer, but a clock that is wrong would have a healthy leader look dead.
    let now = Timestamp::now();
    let now = time.filter(|time| now.duration_since(*time).abs().as_secs() > 1).unwrap_or(now);

    let failure = |error: Error| match error {
        Error::UnknownKind(..) => Failure::Refused(error.to_string()),
        _ => Failure::Other(error.to_string()),
    };
    let inquiry = Inquiry::open(api, server_version::release(&version), now).await.map_err(failure)?;
    let is_json = text("output") == Some("json");
    Ok(match object {
        Some((kind, name)) => {
            let answer = inquiry.about(kind, namespace, name).await.map_err(failure)?;
            if is_json { table::json(&answer) } else { chain(&answer, now) }
        }
        None => {
            let place = Some(namespace).filter(|_| !matches.get_flag("all-namespaces"));
            let survey = inquiry.survey(place).await.map_err(failure)?;
            if is_json { table::json(&survey) } else { groups(&survey, place, now) }
        }
    })
}

fn chain(Answer { state, finding, unread }: &Answer, now: Timestamp) -> String {
    let mut lines = Vec::new();
    descend(finding, finding.subject.home(), 0, now, &mut lines);
    if *state == State::Healthy {
        lines[0].insert_str(0, "Healthy: ");
    }
    // An object on the way may have advice of its own, which then comes after that for its cause.
    let mut seen = HashSet::new();
    let roots = finding.roots();
    let advised = roots.iter().copied().chain(finding.all()).filter(|it| it.state() > State::Waiting);
    lines.extend(
        advised
            .filter_map(|it| it.advice.as_ref())
            .filter(|it| seen.insert(*it))
            .map(|it| format!("To do: {it}.")),
    );
    terminal(lines, unread)
}

fn descend(finding: &Finding, namespace: &str, depth: usize, now: Timestamp, lines: &mut Vec<String>) {
    let indent = if depth == 0 { String::new() } else { format!("{}└ ", "  ".repeat(depth - 1)) };
    lines.push(indent + &sentence(finding, namespace, now));
    finding.because.iter().for_each(|cause| descend(cause, namespace, depth + 1, now, lines));
}

/// An object outside `namespace` is named with its own.
fn sentence(
    Finding { subject, message, since, alike, .. }: &Finding,
    namespace: &str,
    now: Timestamp,
) -> String {
    let mut line = subject.to_string();
    if !subject.namespace.is_empty() && *subject.namespace != *namespace {
        let _ = write!(line, " in {}", subject.namespace);
    }
    let shown = &message[..message.floor_char_boundary(LONGEST_MESSAGE)];
    let _ = write!(line, " {}{}", shown.trim_end(), if shown.len() < message.len() { "..." } else { "" });
    let age =
        since.map(|since| format!("for {}", brief(now.duration_since(since).try_into().unwrap_or_default())));
    let notes = Vec::from_iter(age.into_iter().chain((*alike > 0).then(|| format!("{alike} more like it"))));
    if !notes.is_empty() {
        let _ = write!(line, " ({})", notes.join("; "));
    }
    line
}

fn groups(Survey { groups, unread, .. }: &Survey, namespace: Option<&str>, now: Timestamp) -> String {
    let (mut lines, here) = (Vec::new(), namespace.unwrap_or_default());
    for Group { reason, findings } in groups {
        lines.push(format!("{reason:?} ({})", findings.len()));
        for finding in findings.iter().take(MOST_IN_A_GROUP) {
            let Some(root) = finding.roots().into_iter().find(|it| it.reason == Some(*reason)) else {
                continue;
            };
            let (subject, place) = (&finding.subject, &*finding.subject.namespace);
            lines.push(match root.subject == *subject {
                true => format!("  {}", sentence(root, here, now)),
                false if place == here || place.is_empty() => {
                    format!("  {subject}: {}", sentence(root, here, now))
                }
                false => format!("  {subject} in {place}: {}", sentence(root, place, now)),
            });
        }
        let more = findings.len().saturating_sub(MOST_IN_A_GROUP);
        lines.extend((more > 0).then(|| format!("  and {more} more, which -o json lists")));
    }
    let place = namespace.map_or("the cluster".into(), |name| format!("the Namespace {name}"));
    lines.push(match (groups.is_empty(), unread.is_empty()) {
        (true, true) => format!("Nothing is stuck in {place}."),
        (true, false) => format!("Nothing that could be read is stuck in {place}."),
        (false, _) => "Name one of them for its whole chain, and what to do.".into(),
    });
    terminal(lines, unread)
}

fn terminal(lines: Vec<String>, unread: &[String]) -> String {
    lines
        .into_iter()
        .chain(unread.iter().map(|it| format!("Not read: {it}")))
        .map(|line| one_line(&line) + "\n")
        .collect()
}
