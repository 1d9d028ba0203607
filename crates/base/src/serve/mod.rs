//! An HTTP server with health checks and metrics. Access control and certificates are its user's.

mod connection;
pub mod health;
mod listener;
pub mod metrics;
mod plain;
pub mod slis;
mod slots;

pub use connection::{ALPN_HTTP2, Handshake, HttpServer, PeerChain};
pub use health::Check;
use http::StatusCode;
pub use listener::{Sharing, listen};
pub use plain::PlainServer;

pub const NOT_FOUND: (StatusCode, &str) = (StatusCode::NOT_FOUND, "404 page not found\n");
