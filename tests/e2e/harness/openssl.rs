//! Keys and certificates from the tool that people make theirs with.

use std::path::Path;
use std::process::Command;

pub fn openssl(directory: &Path, arguments: &str) {
    let output = Command::new("openssl").current_dir(directory).args(arguments.split_whitespace()).output();
    let output = output.expect("this test needs openssl on PATH");
    assert!(output.status.success(), "openssl {arguments}: {}", String::from_utf8_lossy(&output.stderr));
}
