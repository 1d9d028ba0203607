//! The one choice of cryptography for TLS, and the keys and certificates that Go accepts.

mod authority;
mod ecdsa;
mod leaf;

use std::sync::Arc;

pub use authority::{Authorities, Distrust, Purpose};
use base64::prelude::{BASE64_STANDARD, Engine};
pub use leaf::{verify_tls12_signature, verify_tls13_signature};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SigningKey};

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
pub fn provider() -> CryptoProvider {
    let signature_verification_algorithms = *ecdsa::ALGORITHMS;
    CryptoProvider { signature_verification_algorithms, ..rustls::crypto::ring::default_provider() }
}

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("there is no whole, unencrypted private key in PEM; name one, or decrypt it with `openssl pkey`")]
    Missing,
    #[error(
        "the key is not RSA of 2048 to 4096 bits, ECDSA on P-256, P-384 or P-521, or Ed25519; issue a certificate for such a key"
    )]
    Unsupported,
    #[error("the key does not belong to the certificate; name the key that it was issued for")]
    Foreign,
}

/// The first private key in `pem`, whatever else is there.
pub fn signing_key(pem: &[u8]) -> Result<Arc<dyn SigningKey>, KeyError> {
    let key = PrivateKeyDer::from_pem_slice(pem).map_err(|_| KeyError::Missing)?;
    let common = rustls::crypto::ring::sign::any_supported_type(&key).ok();
    common.or_else(|| ecdsa::p521_key(&key)).ok_or(KeyError::Unsupported)
}

/// `chain` has the leaf first.
pub fn key_pair(chain: Vec<CertificateDer<'static>>, key: &[u8]) -> Result<CertifiedKey, KeyError> {
    let key = signing_key(key)?;
    // Not rustls's own check, which refuses version 1 certificates.
    let leaf = chain.first().and_then(|leaf| x509_parser::parse_x509_certificate(leaf).ok());
    match leaf
        .is_some_and(|(_, leaf)| key.public_key().is_none_or(|public| *public == *leaf.public_key().raw))
    {
        true => Ok(CertifiedKey::new(chain, key)),
        false => Err(KeyError::Foreign),
    }
}

/// The certificates of a bundle of authorities. As in Go, a block that is damaged costs only itself.
pub fn bundle(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    let starts = memchr::memmem::find_iter(pem, "-----BEGIN CERTIFICATE-----");
    let blocks = starts.filter_map(|start| CertificateDer::from_pem_slice(&pem[start..]).ok());
    blocks.filter(|der| x509_parser::parse_x509_certificate(der).is_ok()).collect()
}

/// Of a certificate.
pub fn pem(der: &[u8]) -> String {
    let lines: String = der.chunks(48).map(|chunk| BASE64_STANDARD.encode(chunk) + "\n").collect();
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}

#[cfg(test)]
mod tests;
