//! Deletes PodCertificateRequests a while after they were made. A kubelet that still needs one makes another.

use std::num::NonZeroUsize;

use jiff::SignedDuration;
use regent_runtime::view::Metadata;
use regent_runtime::{Action, Controller};

use crate::expiry::delete_at;
use crate::features::Gate;
use crate::gated::GatedKind;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};

const LIFE: SignedDuration = SignedDuration::from_mins(15);
const REQUESTS: GatedKind = GatedKind {
    group: "certificates.k8s.io",
    plural: "podcertificaterequests",
    kind: "PodCertificateRequest",
    gates: &[Gate::PodCertificates],
    versions: &[(34, "v1alpha1"), (35, "v1beta1"), (37, "v1")],
};

pub(crate) const SPEC: ControllerSpec =
    ControllerSpec::new("podcertificaterequest-cleaner-controller", build)
        .gated()
        .account("podcertificaterequestcleaner");

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let (requests, features) =
        (keep(setup.gated::<Metadata>(&REQUESTS, REQUESTS.watch())), keep(setup.features()));
    let controller = Controller::new(SPEC.name, requests, async move |request, context| {
        let Some(resource) = REQUESTS.resource(features.get(&context.api).await?) else {
            return Ok(Action::await_change());
        };
        delete_at(&context.api, &resource, &request.0, request.0.created.checked_add(LIFE).ok()).await
    });
    setup.add(controller.queue_name("podcertificaterequest_cleaner").workers(NonZeroUsize::MIN))
}
