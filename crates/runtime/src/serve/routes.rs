//! What every route shares: the guard, the common headers and the answer to an unknown path.

use std::future::ready;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use bytes::Bytes;
use futures::FutureExt;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, StatusCode};
use regent_base::serve::NOT_FOUND;

use super::access::Guard;

const PANICKED: (StatusCode, &str) = (StatusCode::INTERNAL_SERVER_ERROR, "internal server error\n");

pub(super) fn configz(config: &serde_json::Value) -> Router {
    let answer = ([(CONTENT_TYPE, "application/json")], Bytes::from(config.to_string()));
    Router::new().route("/configz", any(move || ready(answer.clone())))
}

/// Unknown paths are guarded too, so that a stranger cannot tell which exist.
pub(super) fn guarded(router: Router, guard: Guard) -> Router {
    router.fallback(|| ready(NOT_FOUND)).layer(from_fn_with_state(Arc::new(guard), answer))
}

pub(super) fn in_front(theirs: Option<Router>, ours: Router) -> Router {
    let Some(theirs) = theirs else { return ours };
    let contained = async |request, next: Next| {
        AssertUnwindSafe(next.run(request)).catch_unwind().await.unwrap_or_else(|_| PANICKED.into_response())
    };
    theirs.fallback_service(ours).layer(from_fn(contained))
}

async fn answer(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let admitted = async {
        let (head, body) = request.into_parts();
        match guard.admit(&head).await {
            Ok(()) => next.run(Request::from_parts(head, body)).await,
            Err(refusal) => refusal.into_response(),
        }
    };
    // A panic in a check or a collector costs this request only. The panic hook has logged it.
    let mut response =
        AssertUnwindSafe(admitted).catch_unwind().await.unwrap_or_else(|_| PANICKED.into_response());
    let headers = response.headers_mut();
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache, private"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
