//! A log file that is rotated by size: `x.log`, then `x.log.1` and so on, the highest the oldest.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::config::LogFile;
use crate::os;

#[derive(Default)]
pub(super) struct RotatedFile(Option<File>);

impl RotatedFile {
    /// Rotates between lines, unless one line is more than a file may hold.
    pub(super) fn write(&mut self, log: &LogFile, mut piece: &[u8]) -> io::Result<()> {
        while !piece.is_empty() {
            // Someone else may have moved, deleted or truncated it.
            let open = self.0.take().filter(|file| os::is_at(file, &log.file));
            let mut file = open.map_or_else(|| open_log(&log.file), Ok)?;
            let metadata = file.metadata()?;
            // A device, a pipe or a link such as /dev/stdout is not ours to rename.
            let is_ours = metadata.is_file() && !log.file.is_symlink();
            let room = if is_ours { log.max_size.saturating_sub(metadata.len()) } else { u64::MAX };
            let end = match piece
                .get(..room.try_into().unwrap_or(usize::MAX))
                .filter(|it| it.len() < piece.len())
            {
                None => piece.len(),
                Some(fitting) => match memchr::memrchr(b'\n', fitting) {
                    Some(newline) => newline + 1,
                    None if metadata.len() == 0 => fitting.len(),
                    None => 0,
                },
            };
            file.write_all(&piece[..end])?;
            piece = &piece[end..];
            match piece.is_empty() {
                true => self.0 = Some(file),
                // Windows refuses while anyone reads the file. It then grows past its size until the next try.
                false if rotate(file, log).is_err() => return open_log(&log.file)?.write_all(piece),
                false => {}
            }
        }
        Ok(())
    }
}

fn open_log(path: &Path) -> io::Result<File> {
    path.parent().map(fs::create_dir_all).transpose()?;
    os::private_file().create(true).append(true).open(path)
}

fn rotate(file: File, log: &LogFile) -> io::Result<()> {
    drop(file);
    if log.keep == 0 {
        return fs::remove_file(&*log.file);
    }
    let numbered = |number: u8| -> PathBuf { log.file.with_added_extension(number.to_string()) };
    // First, so that a refusal costs no older file.
    fs::rename(&*log.file, numbered(0))?;
    for number in (0..log.keep).rev() {
        match fs::rename(numbered(number), numbered(number + 1)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn setting(directory: &Path, keep: u8) -> LogFile {
        let json = serde_json::json!({"file": directory.join("logs/x.log"), "maxSize": "1k", "keep": keep});
        serde_saphyr::from_str(&json.to_string()).unwrap()
    }

    fn read(directory: &Path, name: &str) -> String {
        fs::read_to_string(directory.join("logs").join(name)).unwrap()
    }

    #[test]
    fn the_newest_whole_lines_are_kept_within_the_size() {
        let directory = tempfile::tempdir().unwrap();
        let lines: String = (0..500).map(|number| format!("line {number:03}\n")).collect();

        RotatedFile::default().write(&setting(directory.path(), 2), lines.as_bytes()).unwrap();

        let files = ["x.log.2", "x.log.1", "x.log"].map(|name| read(directory.path(), name));
        assert_eq!(files.each_ref().map(String::len), [999, 999, 504]);
        assert!(lines.ends_with(&files.concat()));
        assert_eq!(fs::read_dir(directory.path().join("logs")).unwrap().count(), 3);
    }

    #[test]
    fn a_line_longer_than_a_file_is_split() {
        let directory = tempfile::tempdir().unwrap();
        RotatedFile::default().write(&setting(directory.path(), 3), &[b'x'; 2500]).unwrap();
        assert_eq!(
            ["x.log.2", "x.log.1", "x.log"].map(|name| read(directory.path(), name).len()),
            [1000, 1000, 500]
        );
    }

    #[test]
    fn a_rotation_that_is_refused_loses_nothing() {
        let directory = tempfile::tempdir().unwrap();
        fs::create_dir_all(directory.path().join("logs/x.log.0/in-the-way")).unwrap();
        RotatedFile::default().write(&setting(directory.path(), 1), &[b'x'; 2500]).unwrap();
        assert_eq!(read(directory.path(), "x.log").len(), 2500);
    }

    #[test]
    fn a_file_that_was_moved_away_is_made_anew() {
        let directory = tempfile::tempdir().unwrap();
        let (log, mut file) = (setting(directory.path(), 1), RotatedFile::default());
        file.write(&log, b"one\n").unwrap();
        fs::rename(&*log.file, directory.path().join("logs/moved")).unwrap();

        file.write(&log, b"two\n").unwrap();

        assert_eq!(["moved", "x.log"].map(|name| read(directory.path(), name)), ["one\n", "two\n"]);
    }
}
