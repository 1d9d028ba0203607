//! Signs the approved requests of the built-in signers.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use regent_base::reload::Reloaded;
use regent_runtime::{Action, Cache, Context, Controller};

use super::flags::{DURATION, FLAGS, key_pairs};
use super::issuer::{Issuer, Unsigned};
use super::request::{Request, Signer};
use super::view::{SigningRequest, Status};
use crate::Failure;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};

const SHORTEST: Duration = Duration::from_secs(600);

pub(crate) const SPEC: ControllerSpec =
    ControllerSpec::new("certificatesigningrequest-signing-controller", build)
        .alias("csrsigning")
        .account("certificate-controller")
        .flags(FLAGS)
        .checked_by(|settings, _| key_pairs(settings).map(drop));

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let load = |(signer, files): (Signer, [_; 2])| {
        Ok((signer, Reloaded::load(files.into(), |files| Issuer::new(&files[0], &files[1]))?))
    };
    let issuers: BTreeMap<_, _> = key_pairs(setup.settings)?
        .into_iter()
        .map(load)
        .collect::<Result<_, _>>()
        .map_err(SetupError::Issuer)?;
    if issuers.is_empty() {
        return setup.skip("there is no --cluster-signing-cert-file");
    }
    let this = keep(Reconciler {
        requests: setup.cache::<CertificateSigningRequest, _>(),
        issuers,
        longest: setup.flag(&DURATION)?,
    });
    let controller = Controller::new(SPEC.name, &this.requests, async move |asked, context| {
        this.reconcile(&asked, &context).await
    });
    setup.add(
        controller.only(awaits_certificate).queue_name("certificate").max_backoff(Duration::from_secs(30)),
    )
}

fn awaits_certificate(SigningRequest { status, .. }: &SigningRequest) -> bool {
    status.has("Approved") && !status.has("Denied") && !status.has("Failed") && status.certificate.is_none()
}

struct Reconciler {
    requests: Cache<SigningRequest>,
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

impl Reconciler {
    async fn reconcile(
        &self,
        asked: &SigningRequest,
        Context { api, .. }: &Context,
    ) -> Result<Action, Failure> {
        if let Some((signer, issuer)) =
            self.issuers.iter().find(|(signer, _)| signer.name() == asked.spec.signer_name)
        {
            let status = answer(asked, *signer, &issuer.get(), self.longest, Timestamp::now())?;
            asked.write_status(api, self.requests.resource(), &status).await?;
        }
        Ok(Action::await_change())
    }
}
