//! A file, the system's journal, or our own standard error.

use std::io::{self, Write};

use super::file::RotatedFile;
use crate::config::{LogFile, Name};
use crate::os::Journal;

/// A pipe keeps a write of this size in one piece, whoever else writes to it.
const ATOMIC_BYTES: usize = 4096;

pub(super) struct Destination {
    name: Name,
    file: RotatedFile,
    journal: Journal,
}

impl Destination {
    pub(super) fn new(name: Name) -> Self {
        Self { journal: Journal::new(&name), name, file: RotatedFile::default() }
    }

    pub(super) fn write(&mut self, log: Option<&LogFile>, piece: &[u8]) -> io::Result<()> {
        if let Some(log) = log {
            return self.file.write(log, piece);
        }
        self.file = RotatedFile::default();
        if self.journal.write(piece) { Ok(()) } else { self.write_tagged(piece) }
    }

    fn write_tagged(&self, piece: &[u8]) -> io::Result<()> {
        let mut batch = Vec::new();
        for line in piece.strip_suffix(b"\n").unwrap_or(piece).split(|byte| *byte == b'\n') {
            if batch.len() + self.name.len() + line.len() + 4 > ATOMIC_BYTES {
                io::stderr().write_all(&std::mem::take(&mut batch))?;
            }
            for part in [b"[", self.name.as_bytes(), b"] ", line, b"\n"] {
                batch.extend_from_slice(part);
            }
        }
        io::stderr().write_all(&batch)
    }
}
