//! Text files, however they were saved.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

const MAX_BYTES: u64 = 1 << 20;

/// Reads UTF-8, or UTF-16 with its byte order mark. Every line of the result ends in a plain line feed.
///
/// A byte that is not UTF-8 becomes U+FFFD: harmless in a comment, and for the caller to refuse elsewhere.
pub(super) fn read(path: &Path) -> io::Result<String> {
    if path.canonicalize()? == Path::new("/dev/null") {
        return Ok(String::new());
    }
    // Opening a pipe could block for good.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::other("it is larger than 1 MiB"));
    }
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = rest.as_chunks();
        String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>())
            .ok()
            .filter(|_| odd.is_empty())
    };
    let text = match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => Some(String::from_utf8_lossy(rest).into()),
    };
    let text = text.filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| io::Error::other("it is not UTF-8 text; save it as UTF-8"))?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
