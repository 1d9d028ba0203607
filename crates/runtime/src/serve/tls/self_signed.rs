//! The certificate that we make when none is given.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::net::IpAddr;
use std::path::Path;

use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};
use regent_base::reload::read_file;

use crate::serve::{Error, KeyPairFiles};

/// The PEM of a new certificate and of its key.
pub(super) fn in_memory(address: IpAddr) -> Result<[Vec<u8>; 2], Error> {
    let key = new_key()?;
    Ok([sign(&key, address)?.into(), key.serialize_pem().into()])
}

/// The pair in `directory`, made now if it is not there. The names are kube-controller-manager's, so that
/// either program keeps the certificate that clients already trust.
pub(super) fn in_directory(directory: &Path, address: IpAddr) -> Result<KeyPairFiles, Error> {
    let files = KeyPairFiles {
        certificate: directory.join("kube-controller-manager.crt"),
        key: directory.join("kube-controller-manager.key"),
    };
    if files.certificate.exists() {
        return Ok(files);
    }
    // A key without a certificate is what a kill between the two writes leaves.
    if !files.key.exists() {
        store(&files.key, &new_key()?.serialize_pem(), 0o600)?;
    }
    let key = read_file(&files.key).map_err(|source| Error::File { flags: "--cert-dir", source })?;
    store(&files.certificate, &sign(&KeyPair::from_pem(&String::from_utf8_lossy(&key))?, address)?, 0o644)?;
    tracing::info!("wrote the self-signed certificate {}", files.certificate.display());
    Ok(files)
}

/// P-256 is the one curve that every TLS 1.3 client must accept, and the cheapest for a probe's handshake.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn sign(key: &KeyPair, address: IpAddr) -> Result<String, rcgen::Error> {
    let mut names = ["localhost", "127.0.0.1", "::1"].map(String::from).to_vec();
    if !address.is_unspecified() && !names.contains(&address.to_string()) {
        names.push(address.to_string());
    }
    let mut parameters = CertificateParams::new(names)?;
    parameters.distinguished_name.push(DnType::CommonName, "regent");
    parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    Ok(parameters.self_signed(key)?.pem())
}

/// Writes all of the file or none of it.
fn store(path: &Path, pem: &str, #[cfg_attr(not(unix), expect(unused))] mode: u32) -> Result<(), Error> {
    let write = || -> io::Result<()> {
        path.parent().map(fs::create_dir_all).transpose()?;
        let partial = path.with_extension(uuid::Uuid::new_v4().to_string());
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, mode);
        let mut file = options.write(true).create_new(true).open(&partial)?;
        let stored = file.write_all(pem.as_bytes()).and_then(|()| file.sync_all());
        stored.and_then(|()| fs::rename(&partial, path)).inspect_err(|_| drop(fs::remove_file(&partial)))
    };
    write().map_err(|source| Error::Store { path: path.to_owned(), source })
}
