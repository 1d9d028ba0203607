//! Which certificate and key each signer signs with.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use super::request::Signer;
use crate::flags::{AnyFlag, Flag, FlagError, Settings};

/// A certificate and its key.
type KeyPairFlags = [Flag<Option<PathBuf>>; 2];

pub(super) const FLAGS: &[&dyn AnyFlag] = &[
    &SHARED[0],
    &SHARED[1],
    &KUBELET_CLIENT[0],
    &KUBELET_CLIENT[1],
    &KUBELET_SERVING[0],
    &KUBELET_SERVING[1],
    &API_SERVER_CLIENT[0],
    &API_SERVER_CLIENT[1],
    &LEGACY_UNKNOWN[0],
    &LEGACY_UNKNOWN[1],
    &DURATION,
];
const SHARED: KeyPairFlags = [
    Flag::path("cluster-signing-cert-file", "the certificate that all four signers sign with"),
    Flag::path("cluster-signing-key-file", "the key that all four signers sign with"),
];
const KUBELET_CLIENT: KeyPairFlags = [
    Flag::path(
        "cluster-signing-kubelet-client-cert-file",
        "the certificate for kubelets' client certificates",
    ),
    Flag::path("cluster-signing-kubelet-client-key-file", "the key for kubelets' client certificates"),
];
const KUBELET_SERVING: KeyPairFlags = [
    Flag::path(
        "cluster-signing-kubelet-serving-cert-file",
        "the certificate for kubelets' serving certificates",
    ),
    Flag::path("cluster-signing-kubelet-serving-key-file", "the key for kubelets' serving certificates"),
];
const API_SERVER_CLIENT: KeyPairFlags = [
    Flag::path(
        "cluster-signing-kube-apiserver-client-cert-file",
        "the certificate for other client certificates",
    ),
    Flag::path("cluster-signing-kube-apiserver-client-key-file", "the key for other client certificates"),
];
const LEGACY_UNKNOWN: KeyPairFlags = [
    Flag::path("cluster-signing-legacy-unknown-cert-file", "the certificate of the signer legacy-unknown"),
    Flag::path("cluster-signing-legacy-unknown-key-file", "the key of the signer legacy-unknown"),
];
pub(super) const DURATION: Flag<Duration> =
    Flag::period("cluster-signing-duration", "8760h0m0s", "the longest life of a certificate");

pub(super) fn key_pairs(settings: &Settings) -> Result<BTreeMap<Signer, [PathBuf; 2]>, FlagError> {
    let pair = |[certificate, key]: &KeyPairFlags| match (settings.get(certificate)?, settings.get(key)?) {
        (Some(certificate), Some(key)) => Ok(Some([certificate, key])),
        (None, None) => Ok(None),
        _ => Err(SHARED[0].refuse("each --cluster-signing-*-cert-file goes with its -key-file; set both")),
    };
    let (shared, mut signers) = (pair(&SHARED)?, BTreeMap::new());
    for (signer, own) in
        Signer::ALL.into_iter().zip([KUBELET_CLIENT, KUBELET_SERVING, API_SERVER_CLIENT, LEGACY_UNKNOWN])
    {
        match (pair(&own)?, &shared) {
            (Some(_), Some(_)) => {
                return Err(
                    SHARED[0].refuse("it is for all four signers; leave it out, or the flags for each")
                );
            }
            (own, shared) => signers.extend(own.or(shared.clone()).map(|files| (signer, files))),
        }
    }
    Ok(signers)
}
