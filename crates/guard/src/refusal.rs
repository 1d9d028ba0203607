//! The answers that the guard gives in place of the API server's, as the Status that clients understand.

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, Response, StatusCode};
use regent_runtime::api;
use regent_runtime::unstable::relay::{Answer, whole};
use serde_json::{Value, json};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("this proxy serves only the guarded program; use the kubeconfig that the guard gave it")]
    Stranger,
    #[error("this replica does not hold the Lease, so the write was not sent")]
    NotLeading,
    #[error("the Lease is held by another")]
    LeaseHeld,
    #[error("the guarded Lease can be read and updated, but takes no {0}; elect as client-go does")]
    LeaseMethod(Method),
    #[error("the body is not a Lease in JSON or protobuf")]
    NotALease,
    #[error("the request's body is over {} MiB", crate::proxy::MAX_BODY_BYTES >> 20)]
    TooLarge,
    #[error("the request's body was cut off")]
    CutOff,
    #[error(transparent)]
    Upstream(#[from] api::Error),
    /// Only after 429 or a refused connection does client-go resume a watch. After any other error it lists again.
    #[error(transparent)]
    WatchNotOpened(api::Error),
}

impl Refusal {
    pub(crate) fn into_answer(self) -> Answer {
        let (code, reason) = match &self {
            Self::Stranger => (StatusCode::UNAUTHORIZED, "Unauthorized"),
            Self::LeaseHeld => (StatusCode::CONFLICT, "Conflict"),
            Self::LeaseMethod(_) => (StatusCode::METHOD_NOT_ALLOWED, "MethodNotAllowed"),
            Self::NotALease | Self::CutOff => (StatusCode::BAD_REQUEST, "BadRequest"),
            Self::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "RequestEntityTooLarge"),
            Self::WatchNotOpened(_) => (StatusCode::TOO_MANY_REQUESTS, "TooManyRequests"),
            Self::Upstream(api::Error::Refused(status)) => {
                (StatusCode::from_u16(status.code).unwrap_or(StatusCode::BAD_GATEWAY), status.reason.as_str())
            }
            Self::Upstream(error) if error.outcome_is_unknown() => (StatusCode::GATEWAY_TIMEOUT, "Timeout"),
            Self::Upstream(_) | Self::NotLeading => (StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable"),
        };
        let status = json!({
            "apiVersion": "v1", "kind": "Status", "status": "Failure",
            "code": code.as_u16(), "reason": reason, "message": format!("regent guard: {self}"),
        });
        in_json(code, &status)
    }
}

/// client-go reads an answer by its type, even if it has asked for protobuf.
pub(crate) fn in_json(code: StatusCode, object: &Value) -> Answer {
    let mut response = Response::new(object.to_string().into());
    *response.status_mut() = code;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    whole(response)
}
