//! Installation from the Kubernetes and etcd projects' own releases.

use std::env::consts::{ARCH, OS};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ring::digest::{Context, SHA256};

use super::{InstallError, KUBERNETES_VERSION, Program, progress};
use crate::Error;

const ETCD_VERSION: &str = "3.6.5";
const STALL_LIMIT: Duration = Duration::from_secs(60);
const CHECKSUMS_LIMIT: u64 = 1 << 20;
const REPORT_EVERY: u64 = 16 << 20;

/// The base URLs of the releases.
pub(super) struct Releases {
    pub(super) kubernetes: String,
    pub(super) etcd: String,
    pub(super) proxy: Option<ureq::Proxy>,
}

impl Releases {
    pub(super) fn official() -> Self {
        Self {
            kubernetes: "https://dl.k8s.io/release".into(),
            etcd: "https://github.com/etcd-io/etcd/releases/download".into(),
            proxy: ureq::Proxy::try_from_env(),
        }
    }

    /// Puts a verified `program` under `staging`.
    pub(super) fn download(&self, program: Program, staging: &Path) -> Result<PathBuf, InstallError> {
        let architecture = architecture().ok_or(InstallError::Platform)?;
        let target = staging.join(program.name());
        if program == Program::Etcd {
            let release = format!("{}/v{ETCD_VERSION}", self.etcd);
            let file = format!("etcd-v{ETCD_VERSION}-linux-{architecture}.tar.gz");
            let archive = staging.join(&file);
            self.fetch(&release, &file, "SHA256SUMS", &archive)?;
            extract(&archive, program.name(), &target).map_err(Error::io("unpack etcd from", &archive))?;
        } else {
            let release = format!("{}/v{KUBERNETES_VERSION}/bin/linux/{architecture}", self.kubernetes);
            self.fetch(&release, program.name(), &format!("{program}.sha256"), &target)?;
        }
        Ok(target)
    }

    fn fetch(&self, release: &str, file: &str, checksums: &str, target: &Path) -> Result<(), InstallError> {
        let url = format!("{release}/{checksums}");
        let listing =
            self.get(&url).and_then(|body| io::read_to_string(body.into_reader().take(CHECKSUMS_LIMIT)));
        let listing = listing.map_err(|reason| InstallError::Download { url: url.clone(), reason })?;
        let expected =
            published_sum(&listing, file).ok_or(InstallError::NoChecksum { url, file: file.into() })?;

        let url = format!("{release}/{file}");
        progress(format_args!("downloading {url}"));
        let output = File::create(target).map_err(Error::io("create", target))?;
        match self.get(&url).and_then(|body| save(body, output, file)) {
            Ok(actual) if actual == expected => Ok(()),
            Ok(actual) => Err(InstallError::Checksum { url, expected, actual }),
            Err(reason) => Err(InstallError::Download { url, reason }),
        }
    }

    fn get(&self, url: &str) -> io::Result<ureq::Body> {
        let crypto = regent_base::crypto::provider().into();
        let config = ureq::Agent::config_builder()
            .tls_config(ureq::tls::TlsConfig::builder().unversioned_rustls_crypto_provider(crypto).build())
            .proxy(self.proxy.clone())
            .https_only(url.starts_with("https:"))
            .timeout_connect(Some(STALL_LIMIT))
            .timeout_per_read(Some(STALL_LIMIT));
        Ok(config.build().new_agent().get(url).call().map_err(ureq::Error::into_io)?.into_body())
    }
}

pub(super) fn architecture() -> Option<&'static str> {
    match (OS, ARCH) {
        ("linux", "x86_64") => Some("amd64"),
        ("linux", "aarch64") => Some("arm64"),
        ("linux", "s390x") => Some("s390x"),
        _ => None,
    }
}

/// Kubernetes publishes a bare sum, etcd a line of sum and name for each file.
fn published_sum(listing: &str, file: &str) -> Option<String> {
    listing.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let sum = words.next().filter(|sum| sum.len() == 64 && sum.bytes().all(|b| b.is_ascii_hexdigit()))?;
        words.next().is_none_or(|name| name.trim_start_matches('*') == file).then(|| sum.to_ascii_lowercase())
    })
}

/// Returns the SHA-256 sum of what was written.
fn save(body: ureq::Body, mut output: File, name: &str) -> io::Result<String> {
    let total = body.content_length().map(|bytes| format!(" of {}", bytes >> 20)).unwrap_or_default();
    let mut input = body.into_reader();
    let (mut digest, mut buffer, mut done) = (Context::new(&SHA256), vec![0; 1 << 16], 0);
    loop {
        let count = input.read(&mut buffer)?;
        if count == 0 {
            return Ok(hex(digest.finish().as_ref()));
        }
        output.write_all(&buffer[..count])?;
        digest.update(&buffer[..count]);
        let before = done;
        done += count as u64;
        if done / REPORT_EVERY > before / REPORT_EVERY {
            progress(format_args!("{name}: {}{total} MiB", done >> 20));
        }
    }
}

pub(super) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Copies one member out. No path of the archive's is ever created.
fn extract(archive: &Path, name: &str, target: &Path) -> io::Result<()> {
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(File::open(archive)?));
    for entry in archive.entries()? {
        let mut entry = entry?;
        if entry.header().entry_type().is_file() && entry.path()?.ends_with(name) {
            return io::copy(&mut entry, &mut File::create(target)?).map(drop);
        }
    }
    Err(io::Error::new(io::ErrorKind::NotFound, "the archive does not hold it"))
}
