//! The scrape configuration, the alerts and the dashboard, in a real Prometheus.

use std::collections::BTreeSet;
use std::process::Command;

use regent::sandbox::{Port, Process, User};
use serde_json::{Value, json};

use super::{items, shipped, text_of, tools, yaml};
use crate::harness::{Auth, Check, Cluster, ensure, eventually, holds};
use crate::host::rig::Rig;

#[tokio::test]
#[ignore = "needs Prometheus"]
async fn every_alert_passes_its_unit_tests_and_has_a_remedy_in_the_docs() {
    let directory = shipped("manifests/monitoring");
    tools::run("promtool", &directory, &["check", "rules", "--lint-fatal", "alerts.yaml"]).await.unwrap();
    tools::run("promtool", &directory, &["test", "rules", "alerts.test.yaml"]).await.unwrap();
    for alert in alerts() {
        let name = alert["alert"].as_str().unwrap();
        assert!(text_of("manifests/monitoring/alerts.test.yaml").contains(name), "{name} has no test");
        assert!(text_of("docs/running.md").contains(name), "{name} has no remedy");
    }
}

#[tokio::test]
#[ignore = "needs Prometheus"]
async fn prometheus_scrapes_with_a_token_and_every_query_finds_its_series() {
    let cluster = Cluster::dedicated().await;
    let kubectl = cluster.kubectl("kube-system");
    kubectl.apply(text_of("manifests/monitoring/rbac.yaml")).await;
    let token = kubectl.run("create token regent-scraper").await;
    // The leader leaves Deployments alone, so that the shadow has something to report.
    kubectl.run("create deployment web --image=web").await;
    let leader = cluster.regent().flag("--controllers=serviceaccount").start().await;
    leader.leads().await;
    let standby = cluster.regent().flag("--controllers=serviceaccount").start().await;
    let shadow = cluster.regent().kubeconfig(cluster.kubeconfig(&User::admin()).unwrap());
    let shadow = shadow.flags(["--shadow", "--shadow-patience=1s", "--controllers=deployment"]).start().await;
    // Its role does not let it list, which gives a cache that fails.
    let blind = cluster.regent().flags(["--shadow", "--controllers=deployment"]);
    let reviewer = cluster.kubeconfig(&User::named("blind")).unwrap();
    let blind = blind.flag(format!("--kubeconfig={}", reviewer.display())).start().await;
    let rig = Rig::new(
        "processes: [{name: crasher, command: ['false'], restartDelay: 1s},\n\
         {name: steady, command: [sleep, '1000'], probe: {exec: ['true']}}]",
    );
    let _supervisor = rig.start();

    let mut config = yaml(&text_of("manifests/monitoring/prometheus.yaml"));
    config["global"] = json!({"scrape_interval": "2s", "evaluation_interval": "2s"});
    let replicas = [&leader, &standby, &shadow, &blind].map(|replica| replica.port().address().to_string());
    config["scrape_configs"][0]["static_configs"][0]["targets"] = json!(replicas);
    config["scrape_configs"][1]["static_configs"][0]["targets"] = json!([rig.port.address()]);
    rig.write("prometheus.yaml", config.to_string());
    rig.write("alerts.yaml", text_of("manifests/monitoring/alerts.yaml"));
    rig.write("regent.token", &token);
    let prometheus = Prometheus::start(&rig);

    prometheus.finds("count(up == 1) == 5").await;
    let dashboard: Value = serde_json::from_str(&text_of("manifests/monitoring/dashboard.json")).unwrap();
    let targets: Vec<_> =
        items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"])).collect();
    assert!(!targets.is_empty());
    for target in targets {
        let query =
            target["expr"].as_str().unwrap().replace("$instance", ".*").replace("$__rate_interval", "1m");
        let series = prometheus.finds(&query).await;
        for label in target["legendFormat"].as_str().unwrap().split("{{").skip(1) {
            let label = label.split_once("}}").unwrap().0;
            assert!(series[0]["metric"][label].is_string(), "{query} has no label {label}");
        }
    }
    let variable = dashboard["templating"]["list"][1].clone();
    for query in alerts().iter().map(|alert| &alert["expr"]).chain([&variable["query"]]) {
        for selector in selectors(query.as_str().unwrap()) {
            prometheus.finds(&selector).await;
        }
    }

    // Nobody installed the fence, and one child crashes. Nothing else is wrong, shadows aside.
    let expected = [
        ("RegentChildCrashLooping", rig.port.address().to_string()),
        ("RegentFenceNotLive", replicas[0].clone()),
        ("RegentFenceNotLive", replicas[1].clone()),
    ];
    let expected = BTreeSet::from(expected.map(|(name, instance)| json!([name, instance]).to_string()));
    eventually("the right alerts are pending", async || {
        let pending = prometheus.query("ALERTS").await?;
        let named = pending.iter().map(|it| json!([it["metric"]["alertname"], it["metric"]["instance"]]));
        holds!(named.map(|it| it.to_string()).collect::<BTreeSet<_>>() == expected, "{pending:?}")
    })
    .await;

    let mut pages = vec![rig.get("/metrics").await.unwrap().1];
    for replica in [&leader, &standby, &shadow, &blind] {
        let page = replica.get("/metrics", Auth::Bearer(token.trim().into())).await.unwrap();
        assert_eq!((page.status, replica.get("/metrics", Auth::Anonymous).await.unwrap().status), (200, 403));
        pages.push(page.body);
    }
    for page in pages {
        rig.write("page", page);
        let mut check = Command::new(tools::locate("promtool"));
        check.args(["check", "metrics"]).stdin(std::fs::File::open(rig.path("page")).unwrap());
        tools::output(check).await.unwrap();
    }
}

fn alerts() -> Vec<Value> {
    let file = yaml(&text_of("manifests/monitoring/alerts.yaml"));
    items(&file["groups"]).iter().flat_map(|group| items(&group["rules"])).cloned().collect()
}

/// Each metric in `query`, with its matchers. A word is a metric if it has those, or an underscore and is no call.
fn selectors(mut query: &str) -> Vec<String> {
    let mut found = Vec::new();
    while let Some(start) = query.find(|c: char| c.is_ascii_alphabetic()) {
        query = &query[start..];
        let word = query.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(query.len());
        let end = if query[word..].starts_with('{') { query.find('}').unwrap() + 1 } else { word };
        let (selector, rest) = query.split_at(end);
        if end > word || selector.contains('_') && !rest.trim_start().starts_with('(') {
            found.push(selector.to_owned());
        }
        query = rest;
    }
    assert!(!found.is_empty());
    found
}

#[test]
fn selectors_are_told_from_functions_and_keywords() {
    let query =
        r#"max by (name) (max_over_time(up{job=~"a_b|c"}[5m])) * on (job) group_left (x) bare_name > 1"#;
    assert_eq!(selectors(query), [r#"up{job=~"a_b|c"}"#, "bare_name"]);
}

struct Prometheus {
    process: Process,
    port: Port,
}

impl Prometheus {
    fn start(rig: &Rig) -> Self {
        let port = Port::reserve().unwrap();
        let mut command = Command::new(tools::locate("prometheus"));
        command.env_clear().current_dir(rig.directory());
        command.args(["--config.file=prometheus.yaml", "--storage.tsdb.path=series"]);
        command.arg(format!("--web.listen-address={}", port.address()));
        Self { process: Process::spawn(command, rig.path("prometheus.log")).unwrap(), port }
    }

    async fn query(&self, query: &str) -> Check<Vec<Value>> {
        ensure!(self.process.exit_status().is_none(), "{}", self.process.log_tail(5));
        let url = format!("http://{}", self.port.address());
        let arguments = ["query", "instant", "--format=json", &url, query];
        let answer = tools::run("promtool", self.process.log_file().parent().unwrap(), &arguments).await?;
        Ok(serde_json::from_str(&answer)?)
    }

    async fn finds(&self, query: &str) -> Vec<Value> {
        eventually(&format!("{query} finds a series"), async || {
            let series = self.query(query).await?;
            ensure!(!series.is_empty(), "it finds none");
            Ok(series)
        })
        .await
    }
}
