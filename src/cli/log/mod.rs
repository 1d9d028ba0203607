//! The log: one line for each event, and never a reason to wait.

mod queue;

use std::io;
use std::sync::Arc;

use prometheus::Registry;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, fmt};

use self::queue::Queue;
use crate::lifecycle::panic_message;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Clone)]
pub(super) struct Log(Arc<Queue>);

impl Log {
    pub(super) fn install(
        format: Format,
        verbosity: u32,
        output: impl io::Write + Send + 'static,
    ) -> io::Result<Self> {
        let queue = Queue::start(output)?;
        let lines = fmt::layer().with_writer(queue.clone()).log_internal_errors(false);
        let lines = match format {
            Format::Text => lines.boxed(),
            Format::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
        };
        // Clusters commonly run at -v=2, so that must stay quiet.
        let level = match verbosity {
            0..=2 => Level::INFO,
            3..=4 => Level::DEBUG,
            _ => Level::TRACE,
        };
        // Only our own events: kube logs the bodies that it cannot decode, and those may be Secrets.
        let ours = Targets::new().with_target("regent", level);
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(ours))
            .map_err(io::Error::other)?;
        // The default hook writes to standard error itself, and would block with it.
        std::panic::set_hook(Box::new(|panic| {
            let location = panic.location().map(tracing::field::display);
            tracing::error!(location, "panicked: {}", panic_message(panic.payload()));
        }));
        Ok(Self(queue))
    }

    pub(super) fn register(&self, registry: &Registry) -> prometheus::Result<()> {
        registry.register(Box::new(self.0.dropped.clone()))
    }

    /// Waits a short while for what has been logged to be written.
    pub(super) fn flush(&self) {
        self.0.flush();
    }
}

/// Escapes what could end a line or steer a terminal, in a way that is also valid inside a JSON string.
pub(super) fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len() + 1);
    for character in text.chars() {
        match character {
            '\n' => line.push_str("\\n"),
            _ if character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') => {
                line.push_str(&format!("\\u{:04x}", u32::from(character)));
            }
            _ => line.push(character),
        }
    }
    line
}
