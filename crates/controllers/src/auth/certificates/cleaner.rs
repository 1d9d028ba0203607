//! Deletes signing requests that were answered a while ago, or never.

use std::num::NonZeroUsize;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use regent_runtime::Controller;

use super::view::SigningRequest;
use crate::expiry::delete_at;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};

const ANSWERED: SignedDuration = SignedDuration::from_hours(1);
const UNANSWERED: SignedDuration = SignedDuration::from_hours(24);

pub(crate) const SPEC: ControllerSpec =
    ControllerSpec::new("certificatesigningrequest-cleaner-controller", build)
        .alias("csrcleaner")
        .account("certificate-controller");

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let requests = keep(setup.cache::<CertificateSigningRequest, SigningRequest>());
    let controller = Controller::new(SPEC.name, requests, async move |request, context| {
        delete_at(&context.api, requests.resource(), &request.meta, expiry(&request)).await
    });
    setup.add(controller.queue_name("certificate_cleaning").workers(NonZeroUsize::MIN))
}

/// One that is approved and waits for another signer stays.
pub(super) fn expiry(SigningRequest { meta, status, .. }: &SigningRequest) -> Option<Timestamp> {
    let after = |kind| status.conditions.get(kind)?.last_update_time.as_ref()?.0.checked_add(ANSWERED).ok();
    let issued = status.certificate.as_ref().filter(|_| status.has("Approved"));
    let end = issued.and_then(|pem| {
        let (_, block) = x509_parser::pem::parse_x509_pem(&pem.0).ok()?;
        Timestamp::from_second(block.parse_x509().ok()?.validity().not_after.timestamp()).ok()
    });
    let pending = (status.conditions == Default::default())
        .then(|| meta.created.checked_add(UNANSWERED).ok())
        .flatten();
    [issued.and(after("Approved")), after("Denied"), after("Failed"), end, pending]
        .into_iter()
        .flatten()
        .min()
}
