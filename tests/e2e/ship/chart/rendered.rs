//! What the chart makes of its values, with no cluster.

use serde_json::{Value, json};

use super::{helm, in_place_of_stock};
use crate::ship::{items, strings, text_of, yaml};

async fn render(values: Value) -> Vec<Value> {
    let text = helm("template --namespace=ops regent", &values).await.unwrap();
    serde_saphyr::from_multiple(&text).unwrap()
}

fn find<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|it| it["kind"] == kind).unwrap_or_else(|| panic!("there is no {kind}"))
}

fn arguments(objects: &[Value]) -> Vec<&str> {
    strings(&find(objects, "Deployment")["spec"]["template"]["spec"]["containers"][0]["args"])
}

#[tokio::test]
#[ignore = "needs helm"]
async fn every_mode_passes_the_strict_lint() {
    let monitored = json!({"serviceMonitor": {"enabled": true}, "prometheusRule": {"enabled": true}});
    let group = json!({"mode": "group", "controllers": ["namespace"]});
    for values in [json!({}), monitored, group, in_place_of_stock()] {
        helm("lint --strict", &values).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs helm"]
async fn harmful_or_mistaken_values_are_refused_with_the_remedy() {
    let group = |controllers: &[&str]| json!({"mode": "group", "controllers": controllers});
    let with = |mut values: Value, key: &str, value: Value| {
        values[key] = value;
        values
    };
    let (harmless, circular) = (group(&["namespace"]), "only they could re-create themselves");
    let cases = [
        (group(&["deployment"]), circular),
        (group(&["daemonset"]), circular),
        (group(&["root-ca-cert-publisher"]), circular),
        (with(in_place_of_stock(), "controllers", json!(["namespace"])), "nobody would run the others"),
        (json!({"extraArgs": ["--root-ca-file=/etc/kubernetes/pki/ca.crt"]}), "use the value keys"),
        (group(&["namespace", "replicaset-controller"]), circular),
        (with(group(&["*", "-deployment"]), "keys", json!({"secretName": "keys"})), circular),
        (with(in_place_of_stock(), "externalStandby", false.into()), circular),
        (with(in_place_of_stock(), "keys", json!({})), "name a Secret with sa.key"),
        (with(in_place_of_stock(), "leaseName", "mine".into()), "leave it empty"),
        (group(&[]), "a group needs some"),
        (group(&["-namespace"]), "selects none"),
        (group(&["namespce"]), r#"no controller called "namespce""#),
        (group(&["namespace,deployment"]), "does not match pattern"),
        (group(&["serviceaccount-token"]), "does nothing without keys.serviceAccount"),
        (group(&["service"]), "Regent lacks service-lb-controller"),
        (with(harmless.clone(), "leaseName", "kube-controller-manager".into()), "choose another name"),
        (
            with(harmless.clone(), "extraArgs", json!(["--controllers=deployment"])),
            "use the value controllers",
        ),
        (
            with(harmless.clone(), "extraArgs", json!(["--leader_elect_resource_name=x"])),
            "use the value leaseName",
        ),
        (with(harmless, "fence", json!({"enabled": false, "required": true})), "also set fence.enabled"),
        (json!({"extraArgs": ["--shadow=false"]}), "use the value mode"),
        (json!({"keys": {"clusterSigning": {"key": ""}}}), "or neither"),
        (json!({"mode": "everything"}), "must be one of"),
        (json!({"replicaCount": 3}), "'replicaCount' not allowed"),
    ];
    for (values, remedy) in cases {
        let refusal = helm("template regent", &values).await.expect_err(remedy).to_string();
        assert!(refusal.contains(remedy), "{values}: {refusal}");
    }
}

#[tokio::test]
#[ignore = "needs helm"]
async fn the_default_is_a_shadow_of_every_controller_that_may_only_read() {
    let objects = render(json!({})).await;
    let [controllers, "--shadow"] = arguments(&objects)[..] else { panic!("{:?}", arguments(&objects)) };
    let chosen: Vec<_> = controllers.strip_prefix("--controllers=").unwrap().split(',').collect();
    for (name, it) in yaml(&text_of("charts/regent/data/controllers.yaml")).as_object().unwrap() {
        assert!(
            chosen.contains(&name.as_str()) || it["built"] == false || it["byDefault"] == false,
            "{name}"
        );
    }
    let rules = objects.iter().flat_map(|it| items(&it["rules"]));
    let writes =
        rules.filter(|rule| strings(&rule["verbs"]).iter().any(|it| !["get", "list", "watch"].contains(it)));
    let written: Vec<_> = writes.flat_map(|rule| strings(&rule["resources"])).collect();
    assert_eq!(written, ["tokenreviews", "subjectaccessreviews"]);
}

#[tokio::test]
#[ignore = "needs helm"]
async fn the_first_mention_of_a_controller_decides_and_text_stays_text() {
    let odd = "a: \"b\" #c\n- {{ d }} $(E)";
    let objects = render(json!({
        "mode": "group",
        "controllers": ["-deployment", "namespace", "deployment-controller", "-namespace-controller"],
        "leaseName": "123",
        "extraArgs": [format!("--cluster-name={odd}")],
        "podAnnotations": {"note": odd},
        "podLabels": {"app.kubernetes.io/name": "other", "on": "true"},
    }))
    .await;
    let arguments = arguments(&objects);
    assert_eq!(arguments[..2], ["--controllers=namespace-controller", "--leader-elect-resource-name=123"]);
    assert_eq!(arguments[arguments.len() - 1], format!("--cluster-name={}", odd.replace('$', "$$")));
    assert_eq!(find(&objects, "ValidatingAdmissionPolicyBinding")["spec"]["paramRef"]["name"], "123");
    let pod = &find(&objects, "Deployment")["spec"]["template"]["metadata"];
    let seen = [&pod["annotations"]["note"], &pod["labels"]["app.kubernetes.io/name"], &pod["labels"]["on"]];
    assert_eq!(seen, [odd, "regent", "true"]);
}

#[tokio::test]
#[ignore = "needs helm"]
async fn the_operators_objects_select_the_pods_and_carry_the_shipped_alerts() {
    let objects =
        render(json!({"serviceMonitor": {"enabled": true}, "prometheusRule": {"enabled": true}})).await;
    let [deployment, service, monitor, budget] =
        ["Deployment", "Service", "ServiceMonitor", "PodDisruptionBudget"].map(|kind| find(&objects, kind));
    let pod = &deployment["spec"]["template"];
    for (selector, target) in [
        (&monitor["spec"]["selector"]["matchLabels"], service),
        (&service["spec"]["selector"], pod),
        (&budget["spec"]["selector"]["matchLabels"], pod),
        (&pod["spec"]["topologySpreadConstraints"][0]["labelSelector"]["matchLabels"], pod),
    ] {
        assert!(
            selector.as_object().unwrap().iter().all(|(key, it)| target["metadata"]["labels"][key] == *it)
        );
    }
    assert_eq!(service["metadata"]["labels"][monitor["spec"]["jobLabel"].as_str().unwrap()], "regent");
    assert_eq!(monitor["spec"]["endpoints"][0]["port"], service["spec"]["ports"][0]["name"]);
    assert_eq!(service["spec"]["ports"][0]["targetPort"], pod["spec"]["containers"][0]["ports"][0]["name"]);
    assert_eq!(find(&objects, "PrometheusRule")["spec"], yaml(&text_of("manifests/monitoring/alerts.yaml")));
}

#[tokio::test]
#[ignore = "needs helm"]
async fn a_leader_is_replaced_quickly_unless_that_is_turned_off() {
    let mut values = in_place_of_stock();
    assert!(arguments(&render(values.clone()).await).contains(&"--takeover-after=2s"));
    values["takeoverAfter"] = "".into();
    assert!(!arguments(&render(values).await).concat().contains("--takeover-after"));
}
