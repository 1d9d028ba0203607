//! The log: one line for each event, and never a reason to wait.

use std::io;
use std::sync::Arc;

use http::{Method, StatusCode};
use prometheus::Registry;
use regent_base::lifecycle::panic_message;
use regent_base::log::LogWriter;
use regent_runtime::axum::Router;
use regent_runtime::axum::extract::DefaultBodyLimit;
use regent_runtime::axum::routing::any;
use regent_runtime::unstable::SPAN_TARGET;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, fmt, reload};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Clone)]
pub(super) struct Log(LogWriter, Arc<dyn Fn(u32) + Send + Sync>);

fn filter(verbosity: u32) -> Targets {
    // Clusters commonly run at -v=2, so that must stay quiet.
    let level = match verbosity {
        0..=2 => Level::INFO,
        3..=4 => Level::DEBUG,
        _ => Level::TRACE,
    };
    // Only our own events: kube logs the bodies that it cannot decode, and those may be Secrets.
    let ours = Targets::new().with_target("regent", level);
    // A span for every reconcile costs CPU, and the lines at this level name their controller and key anyway.
    if level == Level::INFO { ours.with_target(SPAN_TARGET, Level::WARN) } else { ours }
}

impl Log {
    pub(super) fn install(
        format: Format,
        verbosity: u32,
        output: impl io::Write + Send + 'static,
    ) -> io::Result<Self> {
        let writer = LogWriter::new(output)?;
        let shared = writer.clone();
        let lines = fmt::layer().with_writer(move || shared.clone()).log_internal_errors(false);
        let lines = match format {
            Format::Text => lines.boxed(),
            Format::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
        };
        let (ours, handle) = reload::Layer::new(filter(verbosity));
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(ours))
            .map_err(io::Error::other)?;
        // The default hook writes to standard error itself, and would block with it.
        std::panic::set_hook(Box::new(|panic| {
            let location = panic.location().map(tracing::field::display);
            tracing::error!(location, "panicked: {}", panic_message(panic.payload()));
        }));
        // It fails only once the subscriber has gone, and that is global.
        Ok(Self(writer, Arc::new(move |verbosity| _ = handle.reload(filter(verbosity)))))
    }

    /// kube-controller-manager's way to change `--v` while it runs.
    pub(super) fn routes(&self) -> Router {
        let set = self.1.clone();
        let answer = async move |method: Method, body: String| match (method, body.trim().parse()) {
            (Method::PUT, Ok(verbosity)) => {
                set(verbosity);
                tracing::info!(verbosity, "the log's verbosity was changed");
                (StatusCode::OK, format!("successfully set klog.logging.verbosity to {verbosity}\n"))
            }
            (Method::PUT, Err(_)) => {
                (StatusCode::BAD_REQUEST, "send a whole number from 0 up, such as 3, as the body\n".into())
            }
            _ => (StatusCode::NOT_ACCEPTABLE, "unsupported http method\n".into()),
        };
        Router::new().route("/debug/flags/v", any(answer).layer(DefaultBodyLimit::max(64)))
    }

    pub(super) fn register(&self, registry: &Registry) -> prometheus::Result<()> {
        self.0.register(registry)
    }

    /// Waits a short while for what has been logged to be written.
    pub(super) fn flush(&self) {
        self.0.wait_until_written();
    }
}
