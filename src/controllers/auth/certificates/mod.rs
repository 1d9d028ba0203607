//! Controllers of CertificateSigningRequests.

pub(in crate::controllers) mod approving;
pub(in crate::controllers) mod cleaner;
mod issuer;
mod pkcs10;
mod request;
pub(in crate::controllers) mod signing;
#[cfg(test)]
mod tests;
mod view;

pub(crate) use request::Signer;
