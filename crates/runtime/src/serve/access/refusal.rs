//! Refusals, as the `Status` objects that Kubernetes clients expect.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde_json::json;

#[derive(Debug)]
pub(in crate::serve) enum Refusal {
    Unauthorized,
    Forbidden {
        user: String,
        verb: String,
        path: String,
        reason: Option<String>,
    },
    /// The API server gave no verdict. Why is for the log, not for the caller.
    Undecided,
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (code, reason, message) = match self {
            Self::Unauthorized => (StatusCode::UNAUTHORIZED, "Unauthorized", "Unauthorized".to_owned()),
            Self::Forbidden { user, verb, path, reason } => {
                let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
                let message = format!("forbidden: User {user:?} cannot {verb} path {path:?}{reason}");
                (StatusCode::FORBIDDEN, "Forbidden", message)
            }
            Self::Undecided => {
                let message = "the API server could not be asked whether this request is allowed";
                (StatusCode::INTERNAL_SERVER_ERROR, "InternalError", message.to_owned())
            }
        };
        let mut status = json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
            "message": message, "reason": reason, "code": code.as_u16(),
        });
        if code == StatusCode::FORBIDDEN {
            status["details"] = json!({});
        }
        (code, [(CONTENT_TYPE, "application/json")], format!("{status}\n")).into_response()
    }
}
