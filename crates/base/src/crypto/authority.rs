//! Whether a bundle of authorities vouches for a certificate, by Go's rules.
//!
//! webpki builds and checks the chain. It trusts a root blindly and reads no issuer's key usage, so those are checked here.

use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use webpki::{EndEntityCert, ExtendedKeyUsageValidator, KeyPurposeIdIter, VerifiedPath};
use x509_parser::certificate::X509Certificate;
use x509_parser::time::ASN1Time;
use x509_parser::x509::X509Version;

use super::leaf::Leaf;

#[derive(Clone, Copy, Debug)]
pub enum Purpose<'a> {
    Server(&'a ServerName<'a>),
    Client,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Distrust {
    #[error("the certificate is malformed")]
    Malformed,
    #[error("the certificate is not signed by a trusted authority; name the one that signed it")]
    UnknownAuthority,
    #[error(
        "the certificate or its authority has expired or is not valid yet; renew it, or correct the clock"
    )]
    OutOfDate,
    #[error(
        "the certificate or its authority may not be used for this; issue one with the right extended key usage"
    )]
    WrongUsage,
    #[error("the certificate's issuer is not allowed to sign it; issue it from a CA")]
    NoAuthority,
    #[error(
        "the certificate is not for the name {0}; add that to its alternative names, or set tls-server-name"
    )]
    WrongName(String),
    #[error(
        "the certificate is not acceptable ({0}); issue one with SHA-256 or better, and ECDSA or RSA of 2048 bits or more"
    )]
    Other(webpki::Error),
}

#[derive(Debug)]
pub struct Authorities(pub Vec<CertificateDer<'static>>);

impl Authorities {
    pub fn verify(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        purpose: Purpose<'_>,
        now: UnixTime,
    ) -> Result<(), Distrust> {
        let rewritten = Leaf::new(leaf).map_err(|_| Distrust::Malformed)?;
        let end = EndEntityCert::try_from(&rewritten.copy)?;
        is_fit(&parse(leaf)?, purpose, now)?;
        if let Purpose::Server(name) = purpose {
            end.verify_is_valid_for_subject_name(name)
                .map_err(|_| Distrust::WrongName(name.to_str().into()))?;
        }
        if self.0.iter().any(|pinned| pinned == leaf) {
            return Ok(());
        }

        let algorithms = rewritten.algorithms();
        let algorithms: Vec<_> =
            algorithms.iter().map(|it| it as &dyn SignatureVerificationAlgorithm).collect();
        let under = |root: &CertificateDer<'_>| {
            let anchor = [webpki::anchor_from_trusted_cert(root).map_err(|_| Distrust::UnknownAuthority)?];
            let may_issue = |der: &[u8], below| may_issue(&parse(der)?, below, purpose, now);
            // A path that fails here is passed over, in case there is another.
            let fault = std::cell::Cell::new(None);
            let check = |path: &VerifiedPath<'_>| {
                let mut issuers =
                    path.intermediate_certificates().map(|it| it.der()).chain([root.clone()]).enumerate();
                let outcome = issuers.try_for_each(|(below, issuer)| may_issue(&issuer, below));
                outcome
                    .map_err(|distrust| fault.set(Some(distrust)))
                    .map_err(|()| webpki::Error::UnknownIssuer)
            };
            let path = end.verify_for_usage(
                &algorithms,
                &anchor,
                intermediates,
                now,
                CheckedHere,
                None,
                Some(&check),
            );
            path.map(drop).map_err(|error| fault.take().unwrap_or(error.into()))
        };
        let mut verdict = Distrust::UnknownAuthority;
        for root in &self.0 {
            match under(root) {
                Ok(()) => return Ok(()),
                Err(Distrust::UnknownAuthority) => {}
                Err(distrust) => verdict = distrust,
            }
        }
        Err(verdict)
    }
}

fn parse(der: &[u8]) -> Result<X509Certificate<'_>, Distrust> {
    x509_parser::parse_x509_certificate(der).map(|(_, parsed)| parsed).map_err(|_| Distrust::Malformed)
}

/// What holds for every certificate of a chain.
fn is_fit(certificate: &X509Certificate<'_>, purpose: Purpose<'_>, now: UnixTime) -> Result<(), Distrust> {
    let now = i64::try_from(now.as_secs()).ok().and_then(|now| ASN1Time::from_timestamp(now).ok());
    if !now.is_some_and(|now| certificate.validity().is_valid_at(now)) {
        return Err(Distrust::OutOfDate);
    }
    let usages = certificate.extended_key_usage().map_err(|_| Distrust::Malformed)?;
    let allows = usages.is_none_or(|usages| match purpose {
        Purpose::Server(_) => usages.value.any || usages.value.server_auth,
        Purpose::Client => usages.value.any || usages.value.client_auth,
    });
    allows.then_some(()).ok_or(Distrust::WrongUsage)
}

/// `below` counts the intermediates between it and the leaf.
fn may_issue(
    issuer: &X509Certificate<'_>,
    below: usize,
    purpose: Purpose<'_>,
    now: UnixTime,
) -> Result<(), Distrust> {
    is_fit(issuer, purpose, now)?;
    let is_authority = match issuer.basic_constraints().map_err(|_| Distrust::Malformed)? {
        Some(it) => it.value.ca && it.value.path_len_constraint.is_none_or(|most| below <= most as usize),
        None => issuer.version() != X509Version::V3,
    };
    let signs =
        issuer.key_usage().map_err(|_| Distrust::Malformed)?.is_none_or(|it| it.value.key_cert_sign());
    let is_understood =
        issuer.extensions().iter().all(|it| !it.critical || !it.parsed_extension().unsupported());
    (is_authority && signs && is_understood).then_some(()).ok_or(Distrust::NoAuthority)
}

/// webpki's own rule does not know "any extended key usage", so [`is_fit`] stands in for it.
struct CheckedHere;

impl ExtendedKeyUsageValidator for CheckedHere {
    fn validate(&self, _: KeyPurposeIdIter<'_, '_>) -> Result<(), webpki::Error> {
        Ok(())
    }
}

impl From<webpki::Error> for Distrust {
    fn from(error: webpki::Error) -> Self {
        use webpki::Error::*;
        match error {
            UnknownIssuer | InvalidSignatureForPublicKey => Self::UnknownAuthority,
            CertExpired { .. } | CertNotValidYet { .. } => Self::OutOfDate,
            EndEntityUsedAsCa | PathLenConstraintViolated | NameConstraintViolation => Self::NoAuthority,
            other => Self::Other(other),
        }
    }
}
