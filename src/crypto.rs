//! The one choice of cryptography for TLS.

use rustls::crypto::CryptoProvider;

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
pub(crate) fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}
