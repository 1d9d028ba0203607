//! Controllers of CertificateSigningRequests.

pub(crate) mod approving;
pub(crate) mod cleaner;
mod flags;
mod issuer;
mod pkcs10;
pub(crate) mod pod_requests;
mod request;
pub(crate) mod signing;
#[cfg(test)]
mod tests;
mod view;
