//! Holds the flags to the running manager's, or where those cannot be read, to what that manager has left in the cluster.

use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use k8s_openapi::api::core::v1::{Node, PersistentVolume, Secret};
use regent_runtime::unstable::status::{Severity, Topic};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Findings, Survey, stock};
use crate::api::{Path, Resource};
use crate::view::{Labels, Meta};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    #[serde(rename = "podCIDRs")]
    pod_ranges: Vec<String>,
    signer_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    certificate: Option<IgnoredAny>,
}

pub(super) async fn check(survey: &Survey, findings: &mut Findings) {
    if stock::compare(survey, findings).await {
        return;
    }
    let summary =
        "the running manager has no static pod to read, so only its traces in the cluster were compared";
    findings.add(Severity::Unchecked, Topic::Flags, summary, "compare the two command lines by hand");
    // Under a Lease of its own, Regent answers only for the controllers that it runs. A shadow has no keys.
    let (replaces, has_keys) = (
        survey.config.lease.name == "kube-controller-manager" && !survey.config.shadow,
        !survey.config.shadow,
    );
    let answers_for =
        |controller| replaces || survey.config.selection().is_ok_and(|it| it.all().contains(&controller));
    let mut traces = Traces { survey, findings };
    if answers_for("node-ipam-controller") {
        traces.pod_ranges().await;
    }
    let secrets = |namespace, kind| Resource::of::<Secret>().collection(namespace).with_field("type", kind);
    let lacks = |controller| answers_for(controller) && !survey.runs(controller);
    if has_keys && lacks("serviceaccount-token-controller") {
        let found = traces.find(secrets("", "kubernetes.io/service-account-token"), |_, _, _| true).await;
        let summary = "there are token Secrets, and Regent would fill in no new one";
        traces.add(Severity::Blocker, summary, "set --service-account-private-key-file", found);
    }
    if lacks("bootstrap-signer-controller") || lacks("token-cleaner-controller") {
        let found =
            traces.find(secrets("kube-system", "bootstrap.kubernetes.io/token"), |_, _, _| true).await;
        let summary = "there are bootstrap tokens, and Regent would not both sign with them and delete them";
        traces.add(
            Severity::Warning,
            summary,
            "add bootstrapsigner and tokencleaner to --controllers, if they run now",
            found,
        );
    }
    if has_keys && lacks("certificatesigningrequest-signing-controller") {
        let is_signed = |_: &Labels, spec: &Spec, status: &Status| {
            spec.signer_name.starts_with("kubernetes.io/") && status.certificate.is_some()
        };
        let found = traces.find(Resource::of::<CertificateSigningRequest>().collection(""), is_signed).await;
        let summary = "certificates have been signed, and Regent would sign none";
        traces.add(
            Severity::Blocker,
            summary,
            "set --cluster-signing-cert-file and --cluster-signing-key-file",
            found,
        );
    }
    if answers_for("persistentvolume-binder-controller")
        && survey.config.value("enable-hostpath-provisioner").bool() != Ok(true)
    {
        let is_ours = |notes: &Labels, _: &Spec, _: &Status| {
            notes.get("pv.kubernetes.io/provisioned-by") == Some("kubernetes.io/host-path")
        };
        let found = traces.find(Resource::of::<PersistentVolume>().collection(""), is_ours).await;
        let summary = "the hostPath provisioner has made volumes, and Regent would make none";
        traces.add(Severity::Blocker, summary, "set --enable-hostpath-provisioner", found);
    }
}

struct Traces<'a> {
    survey: &'a Survey,
    findings: &'a mut Findings,
}

impl Traces<'_> {
    async fn list(&mut self, collection: Path) -> Vec<((Meta, Labels), Spec, Status)> {
        self.findings.objects(Topic::Flags, &self.survey.api, collection).await
    }

    async fn find(&mut self, collection: Path, test: fn(&Labels, &Spec, &Status) -> bool) -> Vec<String> {
        let found = self
            .list(collection)
            .await
            .into_iter()
            .filter(|((_, notes), spec, status)| test(notes, spec, status));
        found.map(|((meta, _), ..)| meta.key.to_string()).collect()
    }

    fn add(&mut self, severity: Severity, summary: &str, remedy: &str, objects: Vec<String>) {
        self.findings.about(severity, Topic::Flags, summary, remedy, objects);
    }

    async fn pod_ranges(&mut self) {
        let (nodes, config) = (self.list(Resource::of::<Node>().collection("")).await, &self.survey.config);
        let ranges = nodes
            .iter()
            .flat_map(|((meta, _), spec, _)| spec.pod_ranges.iter().map(move |range| (meta, range)));
        let allocates = self.survey.runs("node-ipam-controller");
        let foreign = ranges
            .filter(|(_, range)| !allocates || !regent_controllers::would_allocate(&config.settings, range));
        let foreign = foreign.map(|(meta, range)| format!("{} ({range})", meta.key)).collect();
        match allocates {
            true => self.add(
                Severity::Blocker,
                "nodes have pod ranges that Regent would not have given out",
                "set --cluster-cidr and --node-cidr-mask-size as the running manager has them",
                foreign,
            ),
            false => self.add(
                Severity::Blocker,
                "nodes have pod ranges, and Regent would give a new node none",
                "set --allocate-node-cidrs and --cluster-cidr; if something else gives them out, put -nodeipam in --controllers",
                if config.selection().is_ok_and(|it| it.all().contains(&"node-ipam-controller")) { foreign } else { Vec::new() },
            ),
        }
    }
}
