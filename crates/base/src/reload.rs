//! Values read from files that are replaced while we run: certificates, keys and tokens.
//!
//! Files are compared by content, which covers a rename, a symlink swap and a write in place alike.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// How often the files are read at most, and so how long a replacement may go unnoticed.
pub const RELOAD_PERIOD: Duration = Duration::from_secs(1);
const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("cannot read {}: {source}", .path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("cannot use {paths}: {reason}")]
    Invalid { paths: String, reason: String },
}

/// Turns the files' contents into a value. Its error must not quote them: they may be secret.
type Parse<T> = dyn Fn(&[Vec<u8>]) -> Result<T, String> + Send + Sync;

/// The last good value of a set of files.
pub struct Reloaded<T> {
    paths: Vec<PathBuf>,
    parse: Box<Parse<T>>,
    state: Mutex<State<T>>,
}

struct State<T> {
    value: Arc<T>,
    /// What the last look found, good or bad, so that one bad state warns once. `None` if unreadable.
    contents: Option<Vec<Vec<u8>>>,
    checked: Instant,
}

impl<T> Reloaded<T> {
    /// Reads `paths` now, and fails if they are bad. `parse` gets their contents in the same order.
    pub fn load(
        paths: Vec<PathBuf>,
        parse: impl Fn(&[Vec<u8>]) -> Result<T, String> + Send + Sync + 'static,
    ) -> Result<Self, FileError> {
        let contents = read_all(&paths)?;
        let value = Arc::new(parse(&contents).map_err(|reason| invalid(&paths, reason))?);
        let state = Mutex::new(State { value, contents: Some(contents), checked: Instant::now() });
        Ok(Self { paths, parse: Box::new(parse), state })
    }

    /// The current value. It is the same `Arc` for as long as the files do not change.
    pub fn get(&self) -> Arc<T> {
        let mut state = self.state.lock();
        if state.checked.elapsed() >= RELOAD_PERIOD {
            self.refresh(&mut state);
        }
        state.value.clone()
    }

    fn refresh(&self, state: &mut State<T>) {
        state.checked = Instant::now();
        let contents = read_all(&self.paths);
        if contents.as_ref().ok() == state.contents.as_ref() {
            return;
        }
        state.contents = contents.as_ref().ok().cloned();
        match contents.and_then(|files| (self.parse)(&files).map_err(|reason| invalid(&self.paths, reason))) {
            Ok(value) => {
                state.value = Arc::new(value);
                tracing::info!("reloaded {}", list(&self.paths));
            }
            Err(error) => tracing::warn!("{error}; keeping the last good value"),
        }
    }
}

impl<T> fmt::Debug for Reloaded<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reloaded").field("paths", &self.paths).finish_non_exhaustive()
    }
}

/// Reads one certificate, key or token file.
pub fn read_file(path: &Path) -> Result<Vec<u8>, FileError> {
    let mut contents = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut contents))
        .map_err(|source| FileError::Read { path: path.to_owned(), source })?;
    if contents.len() as u64 > MAX_FILE_BYTES {
        return Err(invalid(&[path.to_owned()], "it is larger than 4 MiB".into()));
    }
    // Editors on Windows add a byte order mark, and every file read here is text.
    Ok(contents.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&contents).to_vec())
}

/// Every certificate of a PEM bundle. An empty bundle, or one that is cut off, is an error.
pub fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let all: Vec<_> = CertificateDer::pem_slice_iter(pem)
        .collect::<Result<_, _>>()
        .map_err(|_| "a PEM block is damaged or cut off")?;
    if all.is_empty() {
        return Err("it holds no PEM-encoded certificate".into());
    }
    if all.iter().any(|der| x509_parser::parse_x509_certificate(der).is_err()) {
        return Err("a PEM block is not an X.509 certificate".into());
    }
    Ok(all)
}

fn read_all(paths: &[PathBuf]) -> Result<Vec<Vec<u8>>, FileError> {
    paths.iter().map(|path| read_file(path)).collect()
}

fn invalid(paths: &[PathBuf], reason: String) -> FileError {
    FileError::Invalid { paths: list(paths), reason }
}

fn list(paths: &[PathBuf]) -> String {
    paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(" and ")
}
