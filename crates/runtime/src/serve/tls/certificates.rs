//! The serving certificates, and the choice among them by the name that a client asks for.

use std::net::IpAddr;
use std::sync::Arc;

use regent_base::reload::{self, Reloaded};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use x509_parser::extensions::GeneralName;

use super::self_signed;
use crate::serve::{Error, KeyPairFiles, Options};

#[derive(Debug)]
pub(super) struct Certificates {
    default: Source,
    /// Each with the names given for it, which may be none.
    named: Vec<(Vec<String>, Reloaded<Pair>)>,
}

#[derive(Debug)]
enum Source {
    Files(Reloaded<Pair>),
    Memory(Arc<CertifiedKey>),
}

#[derive(Debug)]
struct Pair {
    key: Arc<CertifiedKey>,
    /// The host names in the certificate.
    names: Vec<String>,
}

impl Certificates {
    pub(super) fn load(options: &Options) -> Result<Self, Error> {
        let default = match (&options.tls.certificate, &options.tls.directory) {
            (Some(files), _) => Source::Files(watch(files, "--tls-cert-file and --tls-private-key-file")?),
            (None, Some(directory)) => {
                Source::Files(watch(&self_signed::in_directory(directory, options.address)?, "--cert-dir")?)
            }
            (None, None) => {
                let pair = parse(&self_signed::in_memory(options.address)?);
                Source::Memory(pair.map_err(rustls::Error::General)?.key)
            }
        };
        let named = options.tls.named.iter();
        let named = named.map(|sni| Ok((sni.names.clone(), watch(&sni.files, "--tls-sni-cert-key")?)));
        Ok(Self { default, named: named.collect::<Result<_, Error>>()? })
    }

    /// An exact name beats a wildcard, then a name from the flag beats one from a certificate, then the first.
    fn choose(&self, name: &str) -> Arc<CertifiedKey> {
        let wildcard = name.split_once('.').map(|(_, parent)| format!("*.{parent}"));
        let matches = self.named.iter().filter_map(|(given, files)| {
            let pair = files.get();
            let names = if given.is_empty() { &pair.names } else { given };
            let has = |wanted: &str| names.iter().any(|name| name.eq_ignore_ascii_case(wanted));
            let exact = has(name);
            (exact || wildcard.as_deref().is_some_and(has))
                .then(|| ((!exact, given.is_empty()), pair.key.clone()))
        });
        match (matches.min_by_key(|(rank, _)| *rank), &self.default) {
            (Some((_, key)), _) => key,
            (None, Source::Files(files)) => files.get().key.clone(),
            (None, Source::Memory(key)) => key.clone(),
        }
    }
}

/// Chooses for one connection.
#[derive(Debug)]
pub(super) struct Resolver {
    pub(super) certificates: Arc<Certificates>,
    pub(super) local: IpAddr,
}

impl ResolvesServerCert for Resolver {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.certificates.choose(hello.server_name().unwrap_or(&self.local.to_string())))
    }
}

fn watch(files: &KeyPairFiles, flags: &'static str) -> Result<Reloaded<Pair>, Error> {
    Reloaded::load(vec![files.certificate.clone(), files.key.clone()], parse)
        .map_err(|source| Error::File { flags, source })
}

fn parse(files: &[Vec<u8>]) -> Result<Pair, String> {
    let pair = regent_base::crypto::key_pair(reload::certificates(&files[0])?, &files[1])
        .map_err(|error| error.to_string())?;
    let (_, leaf) = x509_parser::parse_x509_certificate(&pair.cert[0]).map_err(|error| error.to_string())?;
    let alternatives = leaf.subject_alternative_name().ok().flatten();
    let hosts =
        alternatives.iter().flat_map(|names| &names.value.general_names).filter_map(|name| match name {
            GeneralName::DNSName(host) => Some(*host),
            _ => None,
        });
    let common = leaf.subject().iter_common_name().filter_map(|name| name.as_str().ok());
    let names =
        hosts.chain(common.filter(|name| name.parse::<IpAddr>().is_err())).map(String::from).collect();
    Ok(Pair { names, key: Arc::new(pair) })
}
