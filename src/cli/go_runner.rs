//! What the image does as `/go-runner`, the wrapper through which kOps starts kube-controller-manager.
//!
//! There is no child: this process is the manager, so every signal reaches it and its exit code is kept.

use std::ffi::OsString;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

use regent_base::flag::boolean;

use super::flags::UsageError;

pub(super) const NAME: &str = "go-runner";

/// Where the log goes.
pub(super) struct Output {
    file: Option<File>,
    also_stdout: bool,
}

/// Returns the manager's own arguments too.
pub(super) fn parse(arguments: Vec<OsString>) -> Result<(Output, Vec<OsString>), UsageError> {
    let (mut path, mut also_stdout, mut arguments) = (OsString::new(), false, arguments.into_iter());
    loop {
        let argument = arguments.next().unwrap_or_default();
        let text = argument.to_string_lossy();
        let Some(flag) = text.strip_prefix('-').map(|it| it.strip_prefix('-').unwrap_or(it)) else {
            let program = Path::new(&argument).file_name().unwrap_or_default();
            if program == "kube-controller-manager" || program == "regent" {
                break;
            }
            return Err(UsageError::Syntax(format!(
                "this {NAME} starts only kube-controller-manager, and not {text:?}"
            )));
        };
        match flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value))) {
            ("log-file", value) => {
                path = value.map(OsString::from).or_else(|| arguments.next()).unwrap_or_default()
            }
            ("also-stdout", value) => {
                also_stdout =
                    value.map_or(Ok(true), boolean).map_err(|fix| UsageError::flag("also-stdout", fix))?;
            }
            // The log is all that the manager prints.
            ("redirect-stderr" | "", _) => {}
            (name, _) => return Err(UsageError::Syntax(format!("{NAME} has no flag {name:?}"))),
        }
    }
    let file =
        (!path.is_empty()).then(|| OpenOptions::new().create(true).append(true).open(&path)).transpose();
    let file = file.map_err(|error| {
        UsageError::flag("log-file", format!("cannot open {path:?}: {error}; name a writable file"))
    })?;
    Ok((Output { also_stdout: also_stdout || file.is_none(), file }, arguments.collect()))
}

impl Write for Output {
    /// A full disk must not cost the container's log, nor the reverse.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let to_file = self.file.as_mut().map(|file| file.write_all(bytes));
        let to_stdout = self.also_stdout.then(|| io::stdout().write_all(bytes));
        to_file.into_iter().chain(to_stdout).reduce(Result::or).unwrap_or(Ok(())).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}
