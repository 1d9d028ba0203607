//! The forms of ECDSA that ring lacks: the curve P-521, and SHA-512 on any curve.

use std::sync::{Arc, LazyLock};

use p521::ecdsa::signature::Signer as _;
use p521::ecdsa::signature::hazmat::PrehashVerifier;
use p521::pkcs8::DecodePrivateKey;
use ring::digest::{self, SHA256, SHA384, SHA512};
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{
    AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm,
    SubjectPublicKeyInfoDer, alg_id,
};
use rustls::sign::{Signer, SigningKey, public_key_to_spki};
use rustls::{SignatureAlgorithm, SignatureScheme};

type Algorithm = &'static dyn SignatureVerificationAlgorithm;

const P521_SHA512: Algorithm = &Ecdsa(Curve::P521, &SHA512, alg_id::ECDSA_SHA512);
/// TLS 1.3 uses only the first. TLS 1.2 names a digest and no curve.
const WITH_SHA512: &[Algorithm] = &[
    P521_SHA512,
    &Ecdsa(Curve::P384, &SHA512, alg_id::ECDSA_SHA512),
    &Ecdsa(Curve::P256, &SHA512, alg_id::ECDSA_SHA512),
];
const OTHERS: &[Algorithm] =
    &[&Ecdsa(Curve::P521, &SHA256, alg_id::ECDSA_SHA256), &Ecdsa(Curve::P521, &SHA384, alg_id::ECDSA_SHA384)];

#[expect(deprecated, reason = "as for the provider")]
pub(super) static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> = LazyLock::new(|| {
    let WebPkiSupportedAlgorithms { all, mapping } =
        rustls::crypto::ring::default_provider().signature_verification_algorithms;
    WebPkiSupportedAlgorithms {
        all: [all, WITH_SHA512, OTHERS].concat().leak(),
        mapping: [mapping, &[(SignatureScheme::ECDSA_NISTP521_SHA512, WITH_SHA512)]].concat().leak(),
    }
});

#[derive(Debug)]
enum Curve {
    P256,
    P384,
    P521,
}

#[derive(Debug)]
struct Ecdsa(Curve, &'static digest::Algorithm, AlgorithmIdentifier);

impl SignatureVerificationAlgorithm for Ecdsa {
    fn verify_signature(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        let digest = digest::digest(self.1, message);
        macro_rules! on {
            ($curve:ident, $digest:expr) => {
                $curve::ecdsa::VerifyingKey::from_sec1_bytes(key).and_then(|key| {
                    key.verify_prehash($digest, &$curve::ecdsa::Signature::from_der(signature)?)
                })
            };
        }
        let outcome = match self.0 {
            Curve::P256 => on!(p256, digest.as_ref()),
            Curve::P384 => on!(p384, digest.as_ref()),
            // The same number in more bytes, since the crate takes no digest of under half the curve's size.
            Curve::P521 => on!(p521, &[&[0; 64][digest.as_ref().len()..], digest.as_ref()].concat()),
        };
        outcome.map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        match self.0 {
            Curve::P256 => alg_id::ECDSA_P256,
            Curve::P384 => alg_id::ECDSA_P384,
            Curve::P521 => alg_id::ECDSA_P521,
        }
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.2
    }
}

#[derive(Clone, Debug)]
struct P521Key(p521::ecdsa::SigningKey);

pub(super) fn p521_key(der: &PrivateKeyDer<'_>) -> Option<Arc<dyn SigningKey>> {
    let secret = match der {
        PrivateKeyDer::Pkcs8(der) => p521::SecretKey::from_pkcs8_der(der.secret_pkcs8_der()).ok(),
        PrivateKeyDer::Sec1(der) => p521::SecretKey::from_sec1_der(der.secret_sec1_der()).ok(),
        _ => None,
    };
    Some(Arc::new(P521Key(secret?.into())))
}

impl SigningKey for P521Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered.contains(&self.scheme()).then(|| Box::new(self.clone()) as Box<dyn Signer>)
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        Some(public_key_to_spki(&alg_id::ECDSA_P521, self.0.verifying_key().to_sec1_point(false)))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for P521Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let signature: p521::ecdsa::Signature =
            self.0.try_sign(message).map_err(|_| rustls::Error::General("cannot sign".into()))?;
        Ok(signature.to_der().as_bytes().into())
    }

    fn scheme(&self) -> SignatureScheme {
        SignatureScheme::ECDSA_NISTP521_SHA512
    }
}
