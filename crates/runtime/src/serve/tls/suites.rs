//! Protocol versions and cipher suites by Go's names, mapped to what rustls implements.

use std::str::FromStr;

use rustls::SupportedCipherSuite;
use rustls::crypto::{CryptoProvider, ring};

use crate::serve::{Error, Tls};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum TlsVersion {
    V1_0,
    V1_1,
    #[default]
    V1_2,
    V1_3,
}

impl FromStr for TlsVersion {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "VersionTLS10" => Ok(Self::V1_0),
            "VersionTLS11" => Ok(Self::V1_1),
            "VersionTLS12" => Ok(Self::V1_2),
            "VersionTLS13" => Ok(Self::V1_3),
            _ => Err("use VersionTLS12 or VersionTLS13"),
        }
    }
}

/// A suite that Kubernetes knows, whether or not we implement it.
#[derive(Clone, Copy, Debug)]
pub enum CipherSuite {
    Implemented(SupportedCipherSuite),
    Legacy(&'static str),
}

/// Suites with CBC, RC4, 3DES or no forward secrecy.
const LEGACY: [&str; 16] = [
    "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA",
    "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA",
    "TLS_ECDHE_ECDSA_WITH_RC4_128_SHA",
    "TLS_ECDHE_RSA_WITH_3DES_EDE_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256",
    "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_RC4_128_SHA",
    "TLS_RSA_WITH_3DES_EDE_CBC_SHA",
    "TLS_RSA_WITH_AES_128_CBC_SHA",
    "TLS_RSA_WITH_AES_128_CBC_SHA256",
    "TLS_RSA_WITH_AES_128_GCM_SHA256",
    "TLS_RSA_WITH_AES_256_CBC_SHA",
    "TLS_RSA_WITH_AES_256_GCM_SHA384",
    "TLS_RSA_WITH_RC4_128_SHA",
];

impl FromStr for CipherSuite {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        // Go also names the ChaCha20 suites of TLS 1.2 without their hash.
        let short = name.ends_with("_WITH_CHACHA20_POLY1305");
        let full = if short { format!("{name}_SHA256") } else { name.to_owned() };
        let named = |suite: &&SupportedCipherSuite| {
            suite.suite().as_str().is_some_and(|known| known.replace("TLS13_", "TLS_") == full)
        };
        let implemented = ring::ALL_CIPHER_SUITES.iter().find(named).copied().map(Self::Implemented);
        implemented
            .or_else(|| LEGACY.into_iter().find(|legacy| *legacy == name).map(Self::Legacy))
            .ok_or("use IANA names such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256")
    }
}

/// A provider with only the suites that `tls` allows. Having none of TLS 1.2 turns that version off.
pub(super) fn provider(tls: &Tls) -> Result<CryptoProvider, Error> {
    let (mut listed, mut legacy) = (Vec::new(), Vec::new());
    for suite in &tls.cipher_suites {
        match *suite {
            CipherSuite::Implemented(suite) => listed.push(suite),
            CipherSuite::Legacy(name) => legacy.push(name),
        }
    }
    let with_tls12 = tls.min_version < TlsVersion::V1_3;
    if with_tls12 && !legacy.is_empty() {
        if listed.is_empty() {
            return Err(Error::NoCipherSuite);
        }
        tracing::warn!("--tls-cipher-suites: not implemented, and so not offered: {}", legacy.join(", "));
    }
    if tls.min_version < TlsVersion::V1_2 {
        tracing::warn!("--tls-min-version: TLS 1.0 and 1.1 are not implemented, so the minimum is TLS 1.2");
    }
    let mut provider = regent_base::crypto::provider();
    provider.cipher_suites.retain(|suite| {
        suite.tls13().is_some() || with_tls12 && (listed.is_empty() || listed.contains(suite))
    });
    provider.kx_groups.retain(|group| tls.curves.is_empty() || tls.curves.contains(&group.name().into()));
    if provider.kx_groups.is_empty() {
        return Err(Error::NoCurve);
    }
    Ok(provider)
}
