//! Which CAs may vouch for clients and front proxies: those in files, or else those of the cluster.

use std::path::PathBuf;
use std::time::Duration;

use regent_base::reload::Reloaded;
use tokio::sync::watch;
use tokio::time::timeout;

use super::certificate::Authority;
use super::front_proxy::FrontProxy;
use crate::serve::{Authentication, Error, ProxyHeaders};

/// How long a request waits for the first lookup, so that a client is not a stranger just after a start.
const FIRST_LOOKUP: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub(super) struct Authorities {
    pub(super) clients: Option<Authority>,
    pub(super) proxy: Option<FrontProxy>,
}

pub(in crate::serve) struct Trust {
    clients: Option<Reloaded<Authority>>,
    proxy: Option<Reloaded<Authority>>,
    proxy_headers: ProxyHeaders,
    /// `None` until the first lookup has ended.
    pub(super) cluster: watch::Sender<Option<Authorities>>,
}

impl Trust {
    pub(in crate::serve) fn load(options: &Authentication) -> Result<Self, Error> {
        let load = |path: &Option<PathBuf>, flags| {
            let loaded =
                path.clone().map(|path| Reloaded::load(vec![path], |files| Authority::parse(&files[0])));
            loaded.transpose().map_err(|source| Error::File { flags, source })
        };
        Ok(Self {
            clients: load(&options.client_ca, "--client-ca-file")?,
            proxy: load(&options.proxy_ca, "--requestheader-client-ca-file")?,
            proxy_headers: options.proxy_headers.clone(),
            cluster: watch::Sender::new(None),
        })
    }

    pub(super) async fn current(&self) -> Authorities {
        let _ = timeout(FIRST_LOOKUP, self.cluster.subscribe().wait_for(Option::is_some)).await;
        let cluster = self.cluster.borrow().clone().unwrap_or_default();
        let read =
            |file: &Option<Reloaded<Authority>>| file.as_ref().map(|file| Authority::clone(&file.get()));
        let proxy =
            read(&self.proxy).map(|authority| FrontProxy { authority, headers: self.proxy_headers.clone() });
        Authorities { clients: read(&self.clients).or(cluster.clients), proxy: proxy.or(cluster.proxy) }
    }
}
