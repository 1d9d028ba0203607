//! Shadow mode beside stock: silent on what stock has settled, and exact about drift.

use std::process::Command;
use std::time::{Duration, Instant};

use futures::future::join_all;
use regent::sandbox::{Signal, User};

use super::{FLAGS, Plot, cases, cluster, manager};
use crate::harness::{Finding, Shadow, ensure, eventually, holds};

/// Longer than stock's batches, and than the period of its autoscaler here.
const QUIET: Duration = Duration::from_secs(3);

fn is_like(text: &str, pattern: &str) -> bool {
    match pattern.split_once('#') {
        None => text == pattern,
        Some((head, tail)) => text.strip_prefix(head).is_some_and(|rest| {
            (0..=rest.len()).any(|at| rest.get(at..).is_some_and(|rest| is_like(rest, tail)))
        }),
    }
}

fn is_expected(finding: &Finding, namespace: &str, expected: &str) -> bool {
    let Finding { verb, resource, object, count, diff, .. } = finding;
    let object = object.replace(&format!("{namespace}/"), "").replace(namespace, "{ns}");
    let times = if *count > 1 { format!(" x{count}") } else { String::new() };
    let (write, change) = expected.split_once(": ").map_or((expected, None), |(write, it)| (write, Some(it)));
    is_like(&format!("{verb} {resource} {object}{times}"), write)
        && change.is_none_or(|change| diff.iter().any(|line| is_like(line, change)))
}

#[tokio::test]
async fn reports_nothing_where_stock_has_settled_and_exactly_the_drift_once_stock_is_stopped() {
    let cluster = cluster().await;
    let cases = cases(&cluster).await;
    let stock = manager(cluster.stock()).await;
    // It watches stock do all the setting up, so any noise from that would be in its count. Where stock's write
    // wakes nothing, it looks again only when its patience has run out.
    // A shadow spends a zone's allowance on each taint that it would set.
    let flags = &[FLAGS, &["--node-eviction-rate=1000"]].concat();
    let patient = Shadow::start(&cluster, "45s", flags).await;
    let mut plots = join_all(cases.iter().map(|case| Plot::set_up(&cluster, case))).await;
    let (mut offset, mut written) = (0, Instant::now());
    eventually("stock has made every write that the shadow would", async || {
        // The shadow may have nothing pending only because it has yet to see what stock is working on.
        let requests = cluster.audit_since(&mut offset, r#""username":"system:"#);
        if requests.iter().any(|it| it.is_work() && it.succeeded() && it.object.resource != "events") {
            written = Instant::now();
        }
        ensure!(written.elapsed() > QUIET, "stock is still writing");
        let summary = patient.summary().await?;
        holds!(summary.pending == 0 && summary.withdrawn > 0 && summary.reported == 0, "{summary:?}")
    })
    .await;
    drop((stock, patient));

    let shadow = Shadow::start(&cluster, "1s", flags).await;
    let settled = shadow.summary().await.unwrap();
    assert_eq!((settled.pending, settled.reported), (0, 0), "{settled:?}");

    join_all(plots.iter_mut().map(|plot| plot.take(&plot.case.drift))).await;
    let summary = eventually("the report holds exactly the drift", async || {
        let summary = shadow.summary().await?;
        for Plot { case, side } in &plots {
            let found = summary.about(&side.namespace);
            let has = |expected: &&str| found.iter().any(|it| is_expected(it, &side.namespace, expected));
            ensure!(
                found.len() == case.would.len() && case.would.iter().all(has),
                "{}: {found:#?}",
                side.namespace
            );
            ensure!(
                case.controller.split(' ').all(|name| found.iter().any(|it| it.controller == name)),
                "{found:#?}"
            );
        }
        ensure!(summary.pending == 0, "{summary:?}");
        Ok(summary)
    })
    .await;
    let expected: usize = cases.iter().map(|case| case.would.len()).sum();
    assert_eq!(summary.writes.len(), expected, "{summary:#?}");
    let counted = shadow.0.metric("regent_shadow_writes_total", &[]).await.unwrap();
    let needed = shadow.0.metric("regent_shadow_outstanding_writes", &[]).await.unwrap();
    assert_eq!(
        (counted as u64, needed as u64),
        (summary.reported, summary.writes.iter().map(|it| it.count).sum())
    );

    let mut status = Command::new(env!("CARGO_BIN_EXE_regent"));
    status.args(["status", "--url", &format!("https://{}", shadow.0.port().address()), "--kubeconfig"]);
    let table =
        String::from_utf8(status.arg(cluster.kubeconfig(&User::admin()).unwrap()).output().unwrap().stdout);
    let (_, report) = table.as_ref().unwrap().split_once("\nShadow: ").unwrap();
    assert_eq!(report.lines().count(), 1 + expected, "{report}");

    shadow.0.signal(Signal::Terminate);
    assert_eq!(shadow.0.exit_code().await, Some(0));
    let log = shadow.0.log();
    let mut lines: Vec<_> =
        log.lines().filter_map(|line| Some(line.split_once("shadow: would")?.1)).collect();
    let logged = lines.len();
    lines.sort_unstable();
    lines.dedup();
    assert!(logged >= expected && lines.len() == logged, "a write is missing or repeated:\n{log}");
    assert!(log.contains(&format!("shadow: {} writes reported", summary.reported)), "{log}");
    assert!(!log.contains("BEGIN CERTIFICATE") && !log.contains("ZXlK"), "a bundle or a token was logged");

    let requests = cluster.audit_since(&mut 0, &format!(r#""username":"{}""#, Shadow::USER));
    assert!(!requests.is_empty() && requests.iter().all(|event| !event.is_work() && !event.is_election()));
}
