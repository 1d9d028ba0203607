//! Users named by client certificates.

use std::sync::Arc;

use regent_base::crypto::{Authorities, Distrust, Purpose};
use regent_base::reload;
use ring::digest::{SHA256, digest};
use rustls::pki_types::{CertificateDer, UnixTime};
use x509_parser::der_parser::oid;
use x509_parser::x509::AttributeTypeAndValue;

use super::User;

const CREDENTIAL_ID: &str = "authentication.kubernetes.io/credential-id";

/// A bundle of CAs.
#[derive(Clone)]
pub(super) struct Authority(Arc<Authorities>);

impl Authority {
    pub(super) fn parse(pem: &[u8]) -> Result<Self, String> {
        Ok(Self(Arc::new(Authorities(reload::certificates(pem)?))))
    }

    /// The subject of `leaf`, if one of these CAs vouches for it as a client right now.
    pub(super) fn verify(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
    ) -> Result<User, Distrust> {
        self.0.verify(leaf, intermediates, Purpose::Client, UnixTime::now())?;
        let (_, parsed) = x509_parser::parse_x509_certificate(leaf).map_err(|_| Distrust::Malformed)?;
        let subject = parsed.subject();
        let text = |attribute: &AttributeTypeAndValue<'_>| attribute.as_str().ok().map(String::from);
        let kubernetes_uid = oid!(1.3.6.1.4.1.57683.2);
        let fingerprint: String =
            digest(&SHA256, leaf).as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(User {
            // Of several common names Go takes the last, and so did whoever approved this certificate.
            name: subject.iter_common_name().last().and_then(text).unwrap_or_default(),
            uid: subject.iter_by_oid(&kubernetes_uid).find_map(text),
            groups: subject.iter_organization().filter_map(text).collect(),
            extra: [(CREDENTIAL_ID.into(), vec![format!("X509SHA256={fingerprint}")])].into(),
        })
    }
}
