//! HorizontalPodAutoscalers. Most targets are Widgets, whose pods stay as they are however they are scaled.

use regent::sandbox::PodBehavior::{self, Ignored, Unready};
use serde_json::{Value, json};

use crate::differential::manifests::{
    With, autoscaler, behaving, external, metadata, object, owner, spec, template, workload,
};
use crate::differential::{Scenario, World};
use crate::harness::USAGE;

/// An autoscaler with a Widget of its own, which starts with as many replicas as it has pods.
struct Row {
    name: &'static str,
    /// The usage of each. Its containers `app` and `side` each request one CPU and one byte.
    pods: Vec<(&'static str, Option<PodBehavior>)>,
    spec: Value,
    replicas: u64,
    /// Those of `AbleToScale`, `ScalingActive` and `ScalingLimited`.
    reasons: [&'static str; 3],
}

const FREE: [&str; 3] = ["ReadyForNewScale", "ValidMetricFound", "DesiredWithinRange"];

fn row(name: &'static str, usages: &[&'static str], metrics: Value, replicas: u64) -> Row {
    let pods = usages.iter().map(|usage| (*usage, None)).collect();
    Row { name, pods, spec: json!({"metrics": metrics}), replicas, reasons: FREE }
}

impl Row {
    fn and(mut self, usage: &'static str, behavior: PodBehavior) -> Self {
        self.pods.push((usage, Some(behavior)));
        self
    }

    fn with(self, overlay: Value) -> Self {
        Self { spec: self.spec.with(overlay), ..self }
    }

    fn limited(self, reason: &'static str) -> Self {
        Self { reasons: [FREE[0], FREE[1], reason], ..self }
    }

    fn steadied(self, reason: &'static str) -> Self {
        Self { reasons: [reason, FREE[1], FREE[2]], ..self }
    }

    fn inactive(self, reason: &'static str) -> Self {
        Self { reasons: ["SucceededGetScale", reason, ""], ..self }
    }

    fn is_reached(&self, w: &World) -> bool {
        w.get(&format!("Widget/{}", self.name))["spec"]["replicas"] == self.replicas
            && reasons(w, self.name) == self.reasons
    }
}

fn reasons<'a>(w: &'a World, name: &str) -> [&'a str; 3] {
    ["AbleToScale", "ScalingActive", "ScalingLimited"]
        .map(|it| w.reason(&format!("HorizontalPodAutoscaler/{name}"), it))
}

fn percent(resource: &str, target: u32) -> Value {
    json!({"type": "Resource", "resource": {"name": resource, "target": {"type": "Utilization", "averageUtilization": target}}})
}

fn average(amount: &str) -> Value {
    json!({"type": "AverageValue", "averageValue": amount})
}

async fn run(name: &str, rows: &[Row]) -> Scenario {
    let mut s = Scenario::new(name).await;
    let requests = json!({"requests": {"cpu": "1", "memory": "1"}});
    let containers = ["app", "side"].map(|name| json!({"name": name, "image": "v1", "resources": requests}));
    for Row { name, pods, .. } in rows {
        let status = json!({"replicas": pods.len(), "selector": format!("row in ({name}),app")});
        s.create(object("Widget", name).with(json!({"spec": {"replicas": pods.len()}, "status": status})))
            .await;
        for (number, (usage, behavior)) in pods.iter().enumerate() {
            let marks = json!({"labels": {"row": name}, "annotations": {USAGE: usage}});
            let pod = object("Pod", &format!("{name}{number}")).with(template("v1")).with(metadata(marks));
            let pod = pod.with(spec(json!({"containers": containers})));
            s.create(pod.with(behavior.map_or(json!({}), |it| behaving(Some(it))))).await;
        }
    }
    let pending = rows.iter().flat_map(|row| &row.pods).filter(|pod| pod.1 == Some(Ignored)).count();
    s.checkpoint("running", |w| {
        w.all("Pod").filter(|pod| pod["status"]["phase"] == "Pending").count() == pending
    })
    .await;
    for Row { name, spec, .. } in rows {
        s.create(autoscaler("Widget", name, spec.clone())).await;
    }
    s.checkpoint("scaled", |w| rows.iter().all(|row| row.is_reached(w))).await;
    s
}

/// Each would be looked at every second for the rest of the run.
async fn finish(s: Scenario) {
    s.kubectl("delete hpa --all --wait=false").await;
}

#[tokio::test]
async fn scales_by_each_kind_of_metric() {
    let two = &["app=700m,side=100m", "app=801m,side=100m"];
    let of_app = json!({"name": "cpu", "container": "app", "target": {"type": "Utilization", "averageUtilization": 20}});
    let whole = || json!({"type": "Value", "value": "10"});
    let of_object = |described, target| {
        let metric = json!({"name": "load", "selector": {"matchLabels": {"value": "25"}}});
        json!([{"type": "Object", "object": {"describedObject": described, "metric": metric, "target": target}}])
    };
    let rows = [
        row("cpu", two, json!([percent("cpu", 30)]), 3),
        row(
            "memory",
            &["app=3Mi,side=1Mi"],
            json!([{"type": "Resource", "resource": {"name": "memory", "target": average("2Mi")}}]),
            2,
        ),
        row("container", two, json!([{"type": "ContainerResource", "containerResource": of_app}]), 8),
        row(
            "partial",
            &["app=900m", "app=900m", "side=1"],
            json!([{"type": "ContainerResource", "containerResource": of_app}]),
            9,
        ),
        row("lower", two, json!([percent("cpu", 30)]), 3).with(json!({"scaleTargetRef": {"kind": "widget"}})),
        row(
            "pods",
            two,
            json!([{"type": "Pods", "pods": {"metric": {"name": "load"}, "target": average("2")}}]),
            1,
        ),
        row("object", two, of_object(owner("Deployment", "web"), whole()), 5),
        row("namespace", two, of_object(owner("Namespace", "other"), average("10")), 3),
        row("external", two, json!([external(&["5", "10"], whole())]), 3),
        row("highest", two, json!([percent("cpu", 80), external(&["40"], average("10"))]), 4),
        row("tolerated", two, json!([percent("cpu", 40)]), 2),
    ];
    let s = run("metrics", &rows).await;
    s.has_stocks_metrics("horizontal_pod_autoscaler_controller_").await;
    finish(s).await;
}

#[tokio::test]
async fn pods_that_are_unready_or_silent_and_metrics_that_fail_hold_it_back() {
    let (cpu, broken) = (|| json!([percent("cpu", 50)]), || external(&[], average("1")));
    let metric = json!({"name": "load", "selector": {"matchLabels": {"value": "25"}}});
    let mistyped = json!({"describedObject": owner("Deployment", "web"), "metric": metric, "target": {"type": "AverageValue", "value": "1"}});
    let (busy, idle) = ("app=1800m,side=0", "app=100m,side=0");
    let rows = [
        row("unready", &[busy], cpu(), 2).and("app=9,side=9", Unready),
        row("pending", &["app=3,side=0"], cpu(), 3).and("", Ignored),
        row("silent", &[idle, idle, idle, ""], cpu(), 3),
        row("cold", &[], cpu(), 1).and(busy, Unready).inactive("FailedGetResourceMetric"),
        row("up", &[busy], json!([broken(), percent("cpu", 50)]), 2),
        row("down", &[idle, idle], json!([percent("cpu", 50), broken()]), 2)
            .inactive("FailedGetExternalMetric"),
        row("mistyped", &[idle], json!([{"type": "Object", "object": mistyped}]), 1)
            .inactive("FailedGetObjectMetric"),
        row("off", &[], cpu(), 0).inactive("ScalingDisabled"),
    ];
    finish(run("held", &rows).await).await;
}

#[tokio::test]
async fn a_pod_without_the_container_of_a_metric_counts_as_missing() {
    let mut s = Scenario::new("container").await;
    let status = json!({"replicas": 3, "selector": "app"});
    s.create(object("Widget", "web").with(json!({"spec": {"replicas": 3}, "status": status}))).await;
    for (name, container) in [("a", "app"), ("b", "app"), ("c", "renamed")] {
        let containers = json!([{"name": container, "image": "v1", "resources": {"requests": {"cpu": "1"}}}]);
        let usage = metadata(json!({"annotations": {USAGE: format!("{container}=1")}}));
        s.create(
            object("Pod", name)
                .with(template("v1"))
                .with(usage)
                .with(spec(json!({"containers": containers}))),
        )
        .await;
    }
    s.checkpoint("running", |w| w.all("Pod").all(|pod| pod["status"]["phase"] == "Running")).await;
    let of_app = json!({"name": "cpu", "container": "app", "target": {"type": "Utilization", "averageUtilization": 50}});
    s.create(autoscaler(
        "Widget",
        "web",
        json!({"metrics": [{"type": "ContainerResource", "containerResource": of_app}]}),
    ))
    .await;
    s.checkpoint("scaled", |w| w.get("Widget/web")["spec"]["replicas"] == 6 && reasons(w, "web") == FREE)
        .await;
    finish(s).await;
}

#[tokio::test]
async fn keeps_to_its_bounds_its_policies_and_its_windows() {
    let asking = |name, replicas: &str, expected| {
        row(name, &[""; 3], json!([external(&[replicas], average("1"))]), expected)
    };
    let policies = json!([{"type": "Pods", "value": 1, "periodSeconds": 1800}, {"type": "Percent", "value": 50, "periodSeconds": 1800}]);
    let rules = |direction: &str, choice, window: u32| json!({"behavior": {direction: {"selectPolicy": choice, "policies": policies, "stabilizationWindowSeconds": window}}});
    let rows = [
        asking("most", "99", 10).limited("TooManyReplicas"),
        asking("least", "1", 2).with(json!({"minReplicas": 2})).limited("TooFewReplicas"),
        asking("raised", "4", 5).with(json!({"minReplicas": 5})).limited("TooFewReplicas"),
        asking("fast", "9", 5).with(rules("scaleUp", "Max", 0)).limited("ScaleUpLimit"),
        asking("slow", "1", 2).with(rules("scaleDown", "Min", 0)).limited("ScaleDownLimit"),
        asking("never", "9", 3).with(rules("scaleUp", "Disabled", 0)).limited("ScaleUpLimit"),
        asking("high", "1", 3).with(rules("scaleDown", "Max", 3600)).steadied("ScaleDownStabilized"),
        asking("low", "9", 3).with(rules("scaleUp", "Max", 3600)).steadied("ScaleUpStabilized"),
    ];
    finish(run("behavior", &rows).await).await;
}

#[tokio::test]
async fn scales_a_deployment_and_says_why_when_it_cannot() {
    let asking = |replicas| json!({"metrics": [external(&[replicas], average("1"))]});
    let runs = |pods: u64| {
        move |w: &World| {
            (w.count("Pod") as u64, w.status("Deployment/web", "readyReplicas")) == (pods, pods)
                && w.get("HorizontalPodAutoscaler/web")["status"]["currentMetrics"][0]["external"]["current"]
                    ["averageValue"]
                    == "1"
                && reasons(w, "web") == FREE
        }
    };
    let mut s = Scenario::new("autoscaled").await;
    s.create(autoscaler("Deployment", "web", asking("3"))).await;
    s.checkpoint("no target", |w| reasons(w, "web")[0] == "FailedGetScale").await;
    s.create(workload("Deployment", 2)).await;
    s.checkpoint("up", runs(3)).await;
    s.patch("HorizontalPodAutoscaler/web", spec(asking("1"))).await;
    s.checkpoint("down", runs(1)).await;

    s.create(object("Widget", "blind").with(spec(json!({"replicas": 1})))).await;
    s.create(autoscaler("Widget", "blind", asking("1"))).await;
    s.create(autoscaler("Deployment", "web", asking("1")).with(metadata(json!({"name": "rival"})))).await;
    s.checkpoint("refused", |w| {
        ["blind", "web", "rival"].map(|name| reasons(w, name)[1])
            == ["InvalidSelector", "AmbiguousSelector", "AmbiguousSelector"]
    })
    .await;
    finish(s).await;
}
