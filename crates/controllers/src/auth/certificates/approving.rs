//! Approves a kubelet's request for a client certificate, if whoever made it is authorised to.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use regent_runtime::api::{Api, Error, Resource};
use regent_runtime::view::from_slice;
use regent_runtime::{Action, Cache, Context, Controller};
use serde_json::json;

use super::request::{Request, Signer};
use super::view::{SigningRequest, Spec};
use crate::Failure;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};

pub(crate) const SPEC: ControllerSpec =
    ControllerSpec::new("certificatesigningrequest-approving-controller", build)
        .alias("csrapproving")
        .account("certificate-controller");

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let this = keep(Reconciler { requests: setup.cache::<CertificateSigningRequest, _>() });
    let controller = Controller::new(SPEC.name, &this.requests, async move |asked, context| {
        this.reconcile(&asked, &context).await
    });
    setup.add(controller.only(awaits_approval).queue_name("certificate_approving"))
}

fn awaits_approval(SigningRequest { spec, status, .. }: &SigningRequest) -> bool {
    spec.signer_name == Signer::KubeletClient.name()
        && !status.has("Approved")
        && !status.has("Denied")
        && status.certificate.is_none()
}

struct Reconciler {
    requests: Cache<SigningRequest>,
}

/// The subresources, any of which entitles the requester to this certificate.
pub(super) fn entitlements(spec: &Spec) -> &'static [&'static str] {
    match Request::parse(&spec.request.0)
        .ok()
        .filter(|it| Signer::KubeletClient.check(it, &spec.usages).is_ok())
    {
        Some(request) if request.common_name() == spec.username => &["selfnodeclient", "nodeclient"],
        Some(_) => &["nodeclient"],
        None => &[],
    }
}

async fn is_allowed(
    api: &Api,
    Spec { username, uid, groups, extra, .. }: &Spec,
    subresource: &str,
) -> Result<bool, Error> {
    let attributes = json!({
        "group": "certificates.k8s.io", "version": "*", "resource": "certificatesigningrequests", "subresource": subresource, "verb": "create",
    });
    let review = json!({"spec": {"user": username, "uid": uid, "groups": groups, "extra": extra, "resourceAttributes": attributes}});
    let answer = api.create(Resource::of::<SubjectAccessReview>().collection(""), &review).await?;
    Ok(from_slice::<SubjectAccessReview>(&answer)?.status.is_some_and(|status| status.allowed))
}

impl Reconciler {
    async fn reconcile(
        &self,
        asked: &SigningRequest,
        Context { api, .. }: &Context,
    ) -> Result<Action, Failure> {
        let (entitlements, now) = (entitlements(&asked.spec), Timestamp::now());
        for subresource in entitlements {
            if is_allowed(api, &asked.spec, subresource).await? {
                let whose = if *subresource == "nodeclient" { "" } else { "self " };
                let message =
                    format!("Auto approving {whose}kubelet client certificate after SubjectAccessReview.");
                let mut object = asked.raw.edit()?;
                object["status"] = json!(asked.status.with("Approved", "AutoApproved", &message, now));
                api.update(asked.meta.key.path(self.requests.resource()).join("approval"), &object).await?;
                return Ok(Action::await_change());
            }
        }
        // The binding may come later. Waiting for as long again as it has waited spaces the questions out.
        let age = now
            .duration_since(asked.meta.created)
            .unsigned_abs()
            .clamp(Duration::from_secs(1), Duration::from_secs(600));
        Ok(Action::requeue_if((!entitlements.is_empty()).then_some(age)))
    }
}
