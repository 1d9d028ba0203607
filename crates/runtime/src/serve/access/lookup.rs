//! Follows the ConfigMap in which the API server publishes the CAs that it trusts.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, ListParams, WatchParams};
use regent_base::lifecycle::Scope;
use tokio::time::{Instant, sleep, timeout};

use super::certificate::Authority;
use super::front_proxy::FrontProxy;
use super::trust::{Authorities, Trust};
use crate::serve::{Authentication, ProxyHeaders};

const NAMESPACE: &str = "kube-system";
const NAME: &str = "extension-apiserver-authentication";
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// Also how long a watch that has silently died can hide a change.
const WATCH_TIMEOUT: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_secs(1);
/// A new API server refuses everyone until it has created its roles, so one refusal proves nothing.
const REFUSAL_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
enum LookupError {
    #[error("no answer in {READ_TIMEOUT:?}")]
    Timeout,
    #[error(transparent)]
    Api(#[from] kube::Error),
    #[error("its {key} is invalid: {reason}")]
    Invalid { key: &'static str, reason: String },
}

pub(super) fn start(
    scope: &Scope,
    options: &Authentication,
    trust: &Arc<Trust>,
    client: Option<kube::Client>,
) {
    let needed = !options.skip_lookup && (options.client_ca.is_none() || options.proxy_ca.is_none());
    match client.filter(|_| needed) {
        Some(client) => {
            let lookup = Lookup {
                api: Api::namespaced(client, NAMESPACE),
                trust: trust.clone(),
                selector: format!("metadata.name={NAME}"),
            };
            let following = lookup.follow(scope.clone(), options.tolerate_lookup_failure);
            scope.spawn_until_stopped("client CA lookup", following);
        }
        None => drop(trust.cluster.send_replace(Some(Authorities::default()))),
    }
}

struct Lookup {
    api: Api<ConfigMap>,
    trust: Arc<Trust>,
    selector: String,
}

impl Lookup {
    /// An absent API server is waited for. One that keeps refusing the first read is a mistake in the set-up.
    async fn follow(self, scope: Scope, mut tolerant: bool) {
        let (mut warned, mut refused_since) = (false, None);
        loop {
            match self.read().await {
                Ok(version) => {
                    (tolerant, warned) = (true, false);
                    let _ = timeout(WATCH_TIMEOUT, self.changed_since(&version)).await;
                }
                Err(error) => {
                    self.trust.cluster.send_modify(|known| _ = known.get_or_insert_default());
                    let problem = format!("cannot use the ConfigMap {NAMESPACE}/{NAME}: {error}");
                    refused_since = error.is_refusal().then(|| refused_since.unwrap_or_else(Instant::now));
                    if !tolerant && refused_since.is_some_and(|since| since.elapsed() >= REFUSAL_PATIENCE) {
                        let remedy = "bind the Role extension-apiserver-authentication-reader to the user of \
                                      --authentication-kubeconfig, or set --authentication-skip-lookup";
                        return scope.fail("client CA lookup", format!("{problem}; {remedy}"));
                    }
                    if !std::mem::replace(&mut warned, true) {
                        tracing::warn!("{problem}; keeping the CAs known so far, and trying again");
                    }
                }
            }
            sleep(PAUSE).await;
        }
    }

    /// Publishes the ConfigMap's content, and returns the resourceVersion to watch from.
    async fn read(&self) -> Result<String, LookupError> {
        let parameters = ListParams::default().fields(&self.selector);
        let list =
            timeout(READ_TIMEOUT, self.api.list(&parameters)).await.map_err(|_| LookupError::Timeout)??;
        match list.items.into_iter().next().and_then(|map| map.data) {
            Some(data) => drop(self.trust.cluster.send_replace(Some(parse(&data)?))),
            // The API server puts a deleted one back.
            None => self.trust.cluster.send_modify(|known| _ = known.get_or_insert_default()),
        }
        Ok(list.metadata.resource_version.unwrap_or_default())
    }

    /// Any event, error or end means the same: read again.
    async fn changed_since(&self, version: &str) {
        let parameters = WatchParams::default().fields(&self.selector).disable_bookmarks();
        if let Ok(events) = self.api.watch(&parameters, version).await {
            pin!(events).next().await;
        }
    }
}

impl LookupError {
    fn is_refusal(&self) -> bool {
        matches!(self, Self::Api(kube::Error::Api(status)) if matches!(status.code, 401 | 403))
    }
}

fn parse(data: &BTreeMap<String, String>) -> Result<Authorities, LookupError> {
    let value = |key| data.get(key).filter(|value| !value.is_empty());
    let authority = |key: &'static str| {
        let parsed = value(key).map(|pem| Authority::parse(pem.as_bytes()));
        parsed.transpose().map_err(|reason| LookupError::Invalid { key, reason })
    };
    let list = |key: &'static str| {
        serde_json::from_str::<Option<Vec<String>>>(value(key).map_or("null", String::as_str))
            .map(Option::unwrap_or_default)
            .map_err(|error| LookupError::Invalid { key, reason: error.to_string() })
    };
    let headers = ProxyHeaders {
        allowed_names: list("requestheader-allowed-names")?,
        username: list("requestheader-username-headers")?,
        uid: list("requestheader-uid-headers")?,
        group: list("requestheader-group-headers")?,
        extra_prefix: list("requestheader-extra-headers-prefix")?,
    };
    Ok(Authorities {
        clients: authority("client-ca-file")?,
        proxy: authority("requestheader-client-ca-file")?.map(|authority| FrontProxy { authority, headers }),
    })
}
