//! Why the server cannot start.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use regent_base::reload::FileError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot bind {address}: {}", explain_bind(.source))]
    Bind { address: SocketAddr, source: io::Error },
    #[error("{flags}: {source}; name readable PEM files")]
    File { flags: &'static str, source: FileError },
    #[error(
        "--tls-cipher-suites: none of these suites is implemented; \
         add an ECDHE suite with GCM or CHACHA20_POLY1305, or leave the flag out"
    )]
    NoCipherSuite,
    #[error(
        "--tls-curve-preferences: none of these is implemented; add 29 (X25519), 23 (P-256) or 24 (P-384)"
    )]
    NoCurve,
    #[error("cannot write {}: {source}; name a writable --cert-dir, or leave the flag out", .path.display())]
    Store { path: PathBuf, source: io::Error },
    #[error("cannot make a self-signed certificate: {0}; set --tls-cert-file and --tls-private-key-file")]
    SelfSign(#[from] rcgen::Error),
    #[error("cannot set up TLS: {0}; check the --tls-* flags")]
    Tls(#[from] rustls::Error),
}

impl Error {
    /// Whether the configuration is at fault, so that starting again as it is cannot help.
    pub(crate) fn is_usage(&self) -> bool {
        matches!(self, Self::File { .. } | Self::NoCipherSuite | Self::NoCurve | Self::Tls(_))
    }
}

fn explain_bind(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::AddrInUse => {
            "address in use; stop the other controller manager or set --secure-port".into()
        }
        io::ErrorKind::AddrNotAvailable => "this machine has no such address; correct --bind-address".into(),
        io::ErrorKind::PermissionDenied => "permission denied; set --secure-port to 1024 or above".into(),
        _ => format!("{error}; check --bind-address and --secure-port"),
    }
}
