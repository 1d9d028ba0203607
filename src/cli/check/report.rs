//! Findings for a terminal, and for the log.

use regent_runtime::unstable::status::{Finding, Severity};

use crate::cli::table::columns;

const SHOWN: usize = 10;

pub(in crate::cli) fn table(findings: &[Finding]) -> String {
    let mut rows = vec![["RESULT", "TOPIC", "FINDING"].map(String::from)];
    for finding @ Finding { severity, topic, count, objects, remedy, .. } in findings {
        rows.push([word(severity), word(topic), headline(finding)]);
        let named = objects.iter().take(SHOWN).map(|object| format!("  {object}"));
        let more = (*count > SHOWN).then(|| format!("  and {} more; -o json names them", count - SHOWN));
        let remedy = (!remedy.is_empty()).then(|| format!("To do: {remedy}"));
        rows.extend(named.chain(more).chain(remedy).map(|line| [String::new(), String::new(), line]));
    }
    columns(&rows)
}

pub(super) fn verdict(findings: &[Finding]) -> String {
    let [blockers, warnings, unchecked] = [Severity::Blocker, Severity::Warning, Severity::Unchecked]
        .map(|severity| findings.iter().filter(|finding| finding.severity == severity).count());
    let answer = match (blockers, unchecked) {
        (0, 0) => "Safe to move.",
        (0, _) => "No blocker was found, but not everything could be checked.",
        _ => "Not safe to move.",
    };
    format!("{answer} Blockers: {blockers}. Warnings: {warnings}. Unchecked: {unchecked}.")
}

pub(super) fn log(finding @ Finding { severity, topic, objects, remedy, .. }: &Finding) {
    let objects = (!objects.is_empty()).then(|| objects[..objects.len().min(SHOWN)].join(", "));
    let line = format!("check: {}: {}", word(severity), headline(finding));
    match severity {
        Severity::Blocker | Severity::Warning => {
            tracing::warn!(topic = word(topic), objects, remedy, "{line}")
        }
        Severity::Unchecked => tracing::info!(topic = word(topic), objects, remedy, "{line}"),
        Severity::Fine => tracing::info!(topic = word(topic), "{line}"),
    }
}

fn headline(Finding { summary, count, .. }: &Finding) -> String {
    if *count == 0 { summary.clone() } else { format!("{summary} ({count})") }
}

fn word(value: impl std::fmt::Debug) -> String {
    format!("{value:?}").to_lowercase()
}
