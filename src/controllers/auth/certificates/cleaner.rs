//! Deletes signing requests that were answered a while ago, or never.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;

use super::view::SigningRequest;
use crate::cache::Cache;
use crate::controllers::each::{Tender, delete_at};
use crate::controllers::setup::{Setup, SetupError};
use crate::reconcile::{Action, Context, Failure, Settings};

const ANSWERED: SignedDuration = SignedDuration::from_hours(1);
const UNANSWERED: SignedDuration = SignedDuration::from_hours(24);

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let requests = setup.cache::<CertificateSigningRequest, _>();
    let settings = Settings {
        queue: "certificate_cleaning".into(),
        caches: vec![requests.clone()],
        workers: 1,
        ..named
    };
    setup.add(settings, Arc::new(Controller(requests)));
    Ok(())
}

struct Controller(Arc<Cache<SigningRequest>>);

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

impl Tender for Controller {
    type Object = SigningRequest;

    fn objects(&self) -> &Cache<SigningRequest> {
        &self.0
    }

    async fn tend(&self, request: &SigningRequest, Context { api, .. }: &Context) -> Result<Action, Failure> {
        delete_at(api, self.resource(), &request.meta, expiry(request)).await
    }
}
