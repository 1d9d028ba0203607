//! What a request of the program is, and so which way it goes.

use bytes::Bytes;
use http::{Method, Request};
use regent_runtime::Key;
use regent_runtime::api::Path;
use regent_runtime::unstable::relay::{Address, is_upgrade};
use serde::Deserialize;

/// These reach past the API server, which does not look at `dryRun` for them.
const CONNECTIONS: [&str; 4] = ["attach", "exec", "portforward", "proxy"];

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Route {
    /// It stores nothing, so a standby may send it too.
    Free,
    Watch {
        collection: Path,
        from: u64,
        has_bookmarks: bool,
    },
    Write,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DeleteOptions {
    dry_run: Vec<String>,
}

impl Route {
    /// `address` is that of the request's path, if it has one.
    pub(crate) fn of(request: &Request<Bytes>, address: Option<&Address>) -> Self {
        let is_read = request.method().is_safe();
        match address {
            Some(address) if CONNECTIONS.contains(&&*address.subresource) => {
                if is_read && !is_upgrade(request) { Self::Free } else { Self::Write }
            }
            Some(address) if is_read && address.name.is_empty() && is_watch(request) => Self::Watch {
                collection: ["labelSelector", "fieldSelector"]
                    .into_iter()
                    .fold(address.collection(), |path, key| path.query(key, &parameter(request, key))),
                from: parameter(request, "resourceVersion").parse().unwrap_or(0),
                has_bookmarks: parameter(request, "allowWatchBookmarks") == "true",
            },
            Some(address) if !is_read && (is_question(address) || is_dry_run(request)) => Self::Free,
            _ if is_read => Self::Free,
            _ => Self::Write,
        }
    }
}

/// The Lease that `address` names, if it names one.
pub(crate) fn lease(address: &Address) -> Option<Key> {
    let Address { group, plural, namespace, name, subresource, .. } = address;
    (group == "coordination.k8s.io" && plural == "leases" && !name.is_empty() && subresource.is_empty())
        .then(|| Key::new(namespace, name))
}

/// The first, as the server takes it.
fn parameter(request: &Request<Bytes>, key: &str) -> String {
    let mut pairs = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    pairs.find(|(name, _)| name == key).map(|(_, value)| value.into()).unwrap_or_default()
}

fn is_watch(request: &Request<Bytes>) -> bool {
    matches!(&*parameter(request, "watch"), "true" | "True" | "1") && !is_upgrade(request)
}

/// A standby needs reviews to serve its metrics, and may need tokens to fill its caches.
fn is_question(Address { group, plural, subresource, .. }: &Address) -> bool {
    match group.as_str() {
        "authentication.k8s.io" | "authorization.k8s.io" => plural.ends_with("reviews"),
        "" => plural == "serviceaccounts" && subresource == "token",
        _ => false,
    }
}

fn is_dry_run(request: &Request<Bytes>) -> bool {
    // The server ignores the query of a DELETE that has a body.
    if request.method() == Method::DELETE && !request.body().is_empty() {
        return serde_json::from_slice(request.body()).is_ok_and(|it: DeleteOptions| it.dry_run == ["All"]);
    }
    parameter(request, "dryRun") == "All"
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(method: &str, uri: &str, body: &'static str) -> Route {
        let request = Request::builder().method(method).uri(uri).body(body.into()).unwrap();
        Route::of(&request, Address::parse(request.uri().path()).as_ref())
    }

    #[test]
    fn only_what_surely_stores_nothing_is_free() {
        let pod = "/api/v1/namespaces/a/pods/b";
        for (method, uri, body) in [
            ("GET", pod.into(), ""),
            ("GET", "/version".into(), ""),
            ("PUT", format!("{pod}?dryRun=All"), "{}"),
            ("DELETE", format!("{pod}?dryRun=All"), ""),
            ("DELETE", pod.into(), r#"{"dryRun": ["All"]}"#),
            ("POST", "/apis/authentication.k8s.io/v1/tokenreviews".into(), "{}"),
            ("POST", "/api/v1/namespaces/a/serviceaccounts/b/token".into(), "{}"),
        ] {
            assert_eq!(route(method, &uri, body), Route::Free, "{method} {uri}");
        }
        for (method, uri, body) in [
            ("POST", format!("{pod}/binding"), "{}"),
            ("PUT", format!("{pod}?fieldManager=dryRun=All"), "{}"),
            ("DELETE", format!("{pod}?dryRun=All"), "{}"),
            ("POST", format!("{pod}/exec?dryRun=All"), ""),
            ("POST", format!("{pod}/proxy/reset?dryRun=All"), ""),
            ("POST", "/apis/example.com/v1/codereviews".into(), "{}"),
            ("PUT", "/debug/flags/v?dryRun=All".into(), "4"),
        ] {
            assert_eq!(route(method, &uri, body), Route::Write, "{method} {uri}");
        }
    }

    #[test]
    fn a_watch_is_known_by_what_it_selects() {
        let uri = "/api/v1/pods?fieldSelector=a%21%3Db&resourceVersion=7&timeoutSeconds=9&watch=true";
        let Route::Watch { collection, from, .. } = route("GET", uri, "") else { panic!("no watch") };
        assert_eq!((collection.as_str(), from), ("/api/v1/pods?fieldSelector=a%21%3Db", 7));
    }
}
