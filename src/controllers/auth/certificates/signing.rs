//! Signs the approved requests of the built-in signers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;

use super::issuer::{Issuer, Unsigned};
use super::request::{Request, Signer};
use super::view::{SigningRequest, Status};
use crate::cache::Cache;
use crate::controllers::each::Tender;
use crate::controllers::setup::{Setup, SetupError};
use crate::reconcile::{Action, Context, Failure, Settings};
use crate::reload::Reloaded;

const SHORTEST: Duration = Duration::from_secs(600);

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let load = |(signer, files): (&Signer, &[_; 2])| {
        Ok((*signer, Reloaded::load(files.to_vec(), |files| Issuer::new(&files[0], &files[1]))?))
    };
    let issuers: BTreeMap<_, _> =
        setup.settings.signers.iter().map(load).collect::<Result<_, _>>().map_err(SetupError::Issuer)?;
    if issuers.is_empty() {
        tracing::info!(
            controller = named.name,
            "not started, because there is no --cluster-signing-cert-file"
        );
        return Ok(());
    }
    let requests = setup.cache::<CertificateSigningRequest, _>();
    let settings = Settings {
        queue: "certificate".into(),
        caches: vec![requests.clone()],
        longest_backoff: Duration::from_secs(30),
        ..named
    };
    setup.add(settings, Arc::new(Controller { requests, issuers, longest: setup.settings.signing_duration }));
    Ok(())
}

struct Controller {
    requests: Arc<Cache<SigningRequest>>,
    issuers: BTreeMap<Signer, Reloaded<Issuer>>,
    longest: Duration,
}

/// The status with a certificate, or with the reason why there will be none.
pub(super) fn answer(
    asked: &SigningRequest,
    signer: Signer,
    issuer: &Issuer,
    longest: Duration,
    now: Timestamp,
) -> Result<Status, Unsigned> {
    let spec = &asked.spec;
    let request =
        match Request::parse(&spec.request.0).and_then(|it| signer.check(&it, &spec.usages).map(|()| it)) {
            Ok(request) => request,
            Err(refusal) => {
                return Ok(asked.status.with("Failed", "SignerValidationFailure", &refusal.to_string(), now));
            }
        };
    let life = spec
        .expiration_seconds
        .map(Duration::from_secs)
        .filter(|it| *it <= longest)
        .map_or(longest, |it| it.max(SHORTEST));
    let certificate =
        issuer.issue(&request, &spec.usages, life.try_into().unwrap_or(SignedDuration::MAX), now)?;
    Ok(Status { certificate: Some(ByteString(certificate.into())), ..asked.status.clone() })
}

impl Tender for Controller {
    type Object = SigningRequest;

    fn objects(&self) -> &Cache<SigningRequest> {
        &self.requests
    }

    fn concerns(&self, SigningRequest { status, .. }: &SigningRequest) -> bool {
        status.has("Approved")
            && !status.has("Denied")
            && !status.has("Failed")
            && status.certificate.is_none()
    }

    async fn tend(&self, asked: &SigningRequest, Context { api, .. }: &Context) -> Result<Action, Failure> {
        if let Some((signer, issuer)) =
            self.issuers.iter().find(|(signer, _)| signer.name() == asked.spec.signer_name)
        {
            let status = answer(asked, *signer, &issuer.get(), self.longest, Timestamp::now())?;
            asked.write_status(api, self.resource(), &status).await?;
        }
        Ok(Action::await_change())
    }
}
