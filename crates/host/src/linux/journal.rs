//! A child's own stream to journald, so that `journalctl -t NAME` finds its lines.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;

const SOCKET: &str = "/run/systemd/journal/stdout";

pub(crate) struct Journal {
    /// `None` unless our own output goes to the journal.
    greeting: Option<String>,
    stream: Option<UnixStream>,
}

impl Journal {
    pub(crate) fn new(identifier: &str) -> Self {
        // The variable is inherited through a redirection, so it counts only if it names this very stream.
        let ours =
            rustix::fs::fstat(io::stderr()).map(|stream| format!("{}:{}", stream.st_dev, stream.st_ino));
        let is_journal = ours.is_ok_and(|ours| std::env::var("JOURNAL_STREAM") == Ok(ours));
        // The identifier, no unit, the priority "info", priority prefixes allowed, and three kinds of forwarding off.
        Self { greeting: is_journal.then(|| format!("{identifier}\n\n6\n1\n0\n0\n0\n")), stream: None }
    }

    /// Returns whether the journal took it. After a failure, the next call connects again.
    pub(crate) fn write(&mut self, piece: &[u8]) -> bool {
        let Some(greeting) = &self.greeting else { return false };
        let connect = || {
            let mut stream = UnixStream::connect(SOCKET).ok()?;
            stream.write_all(greeting.as_bytes()).ok().map(|()| stream)
        };
        self.stream =
            self.stream.take().or_else(connect).filter(|mut stream| stream.write_all(piece).is_ok());
        self.stream.is_some()
    }
}
