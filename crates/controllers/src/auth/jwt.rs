//! Signs the tokens of legacy ServiceAccount Secrets.
//!
//! The signing is rustls's, because it reads every key format that Kubernetes installers write, SEC1 included.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use regent_runtime::view::Meta;
use rustls::SignatureScheme;
use serde_json::json;
use x509_parser::der_parser::der::parse_der_sequence;

/// Each scheme, its name in a JWT, and for ECDSA the bytes in each half of a signature.
const ALGORITHMS: [(SignatureScheme, &str, Option<usize>); 4] = [
    (SignatureScheme::RSA_PKCS1_SHA256, "RS256", None),
    (SignatureScheme::ECDSA_NISTP256_SHA256, "ES256", Some(32)),
    (SignatureScheme::ECDSA_NISTP384_SHA384, "ES384", Some(48)),
    (SignatureScheme::ECDSA_NISTP521_SHA512, "ES512", Some(66)),
];

pub(super) struct Signer {
    signer: Box<dyn rustls::sign::Signer>,
    header: String,
    half: Option<usize>,
}

impl Signer {
    pub(super) fn new(pem: &[u8]) -> Result<Self, String> {
        let key = regent_base::crypto::signing_key(pem).map_err(|problem| problem.to_string())?;
        let usable = ALGORITHMS
            .iter()
            .find_map(|&(scheme, name, half)| Some((key.choose_scheme(&[scheme])?, name, half)));
        let ((signer, algorithm, half), public) =
            usable.zip(key.public_key()).ok_or("its key is of an unsupported type")?;
        // The API server picks the key to verify with by this digest.
        let key_id = BASE64_URL_SAFE_NO_PAD.encode(ring::digest::digest(&ring::digest::SHA256, &public));
        let header = BASE64_URL_SAFE_NO_PAD.encode(json!({"alg": algorithm, "kid": key_id}).to_string());
        Ok(Self { signer, header, half })
    }

    pub(super) fn token(&self, account: &Meta, secret: &str) -> Result<String, rustls::Error> {
        let (namespace, name) = (&account.key.namespace, &account.key.name);
        let claims = json!({
            "iss": "kubernetes/serviceaccount",
            "sub": format!("system:serviceaccount:{namespace}:{name}"),
            "kubernetes.io/serviceaccount/namespace": namespace,
            "kubernetes.io/serviceaccount/secret.name": secret,
            "kubernetes.io/serviceaccount/service-account.name": name,
            "kubernetes.io/serviceaccount/service-account.uid": account.uid,
        });
        let message = format!("{}.{}", self.header, BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()));
        let mut signature = self.signer.sign(message.as_bytes())?;
        if let Some(half) = self.half {
            signature =
                fixed_width(&signature, half).ok_or(rustls::Error::General("malformed signature".into()))?;
        }
        Ok(format!("{message}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
    }
}

/// TLS writes an ECDSA signature as two DER integers; a JWT, as two numbers of fixed width.
fn fixed_width(der: &[u8], half: usize) -> Option<Vec<u8>> {
    let (_, sequence) = parse_der_sequence(der).ok()?;
    let mut fixed = Vec::new();
    for integer in sequence.as_sequence().ok()? {
        let digits = integer.as_biguint().ok()?.to_bytes_be();
        fixed.extend(std::iter::repeat_n(0, half.checked_sub(digits.len())?).chain(digits));
    }
    Some(fixed)
}
