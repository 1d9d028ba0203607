use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;

use tempfile::TempDir;

use super::*;

const CONTENT: &[u8] = b"#!/bin/sh\necho a program\n";

enum Reply {
    Whole(Vec<u8>),
    /// Announces all of it and sends half.
    Truncated(Vec<u8>),
}

/// A release host on loopback, and a machine with an empty cache that installs from it.
struct Machine {
    home: TempDir,
    search: Search,
    host: SocketAddr,
    server: Option<thread::JoinHandle<Vec<String>>>,
}

impl Machine {
    /// Each reply answers the paths that end as its key does.
    fn new(replies: Vec<(&'static str, Reply)>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = listener.local_addr().unwrap();
        let server = thread::spawn(move || {
            listener.incoming().map_while(|stream| answer(stream.unwrap(), &replies)).collect()
        });
        let home = tempfile::tempdir().unwrap();
        let mut search = Search::new(|name| match name {
            "HOME" => Some(home.path().into()),
            "KUBEBUILDER_ASSETS" => Some(home.path().join("assets").into()),
            "PATH" => Some(home.path().join("bin").into()),
            _ => None,
        });
        let url = format!("http://{host}");
        search.releases = Releases { kubernetes: url.clone(), etcd: url, proxy: None };
        Self { home, search, host, server: Some(server) }
    }

    fn serving_kubectl(reply: Reply) -> Self {
        Self::new(vec![("kubectl.sha256", Reply::Whole(sum(CONTENT).into())), ("kubectl", reply)])
    }

    fn put(&self, path: &str, content: &[u8]) -> PathBuf {
        let path = self.home.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// The error of an installation that must fail and leave nothing.
    fn failure(&self, program: Program) -> InstallError {
        let error = self.search.locate(program).unwrap_err();
        let left = fs::read_dir(self.search.cache.as_ref().unwrap()).unwrap();
        assert_eq!(left.map(|entry| entry.unwrap().file_name()).collect::<Vec<_>>(), ["install.lock"]);
        error
    }

    /// Stops the host, and returns the paths that it was asked for.
    fn requests(&mut self) -> Vec<String> {
        let Some(server) = self.server.take() else { return Vec::new() };
        TcpStream::connect(self.host).unwrap().write_all(b"\r\n").unwrap();
        server.join().unwrap()
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.requests();
    }
}

fn answer(mut stream: TcpStream, replies: &[(&str, Reply)]) -> Option<String> {
    let head: Vec<_> =
        BufReader::new(&stream).lines().map(Result::unwrap).take_while(|l| !l.is_empty()).collect();
    let path = head.first()?.split(' ').nth(1)?;
    let (status, length, body) = match replies.iter().find(|(suffix, _)| path.ends_with(suffix)) {
        Some((_, Reply::Whole(body))) => ("200 OK", body.len(), &body[..]),
        Some((_, Reply::Truncated(body))) => ("200 OK", body.len(), &body[..body.len() / 2]),
        None => ("404 Not Found", 0, &[][..]),
    };
    let head = format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n");
    stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
    Some(path.to_owned())
}

fn sum(content: &[u8]) -> String {
    release::hex(ring::digest::digest(&ring::digest::SHA256, content).as_ref())
}

#[test]
fn each_program_comes_from_the_assets_before_the_path() {
    let mut machine = Machine::new(vec![]);
    let etcd = machine.put("assets/etcd", CONTENT);
    machine.put("bin/etcd", CONTENT);
    let stock = machine.put("bin/kube-controller-manager", CONTENT);

    assert_eq!(machine.search.locate(Program::Etcd).unwrap(), etcd);
    assert_eq!(machine.search.locate(Program::ControllerManager).unwrap(), stock);
    assert!(machine.requests().is_empty());
}

#[test]
fn concurrent_installations_download_once() {
    let mut machine = Machine::serving_kubectl(Reply::Whole(CONTENT.into()));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let path = machine.search.locate(Program::Kubectl).unwrap();
                assert!(is_program(&path));
                assert_eq!(fs::read(path).unwrap(), CONTENT);
            });
        }
    });
    let path = format!("/v1.34.3/bin/linux/{}/kubectl", release::architecture().unwrap());
    assert_eq!(machine.requests(), [format!("{path}.sha256"), path]);
}

#[test]
fn etcd_is_taken_out_of_its_verified_archive() {
    let mut archive =
        tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (name, content) in [("release/etcdctl", &b"another"[..]), ("release/etcd", CONTENT)] {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, name, content).unwrap();
    }
    let archive = archive.into_inner().unwrap().finish().unwrap();
    let name = format!("etcd-v3.6.5-linux-{}.tar.gz", release::architecture().unwrap());
    let sums = format!("{}  etcd-other.zip\n{}  {name}\n", sum(b"other"), sum(&archive));
    let machine =
        Machine::new(vec![("SHA256SUMS", Reply::Whole(sums.into())), (".gz", Reply::Whole(archive))]);

    assert_eq!(fs::read(machine.search.locate(Program::Etcd).unwrap()).unwrap(), CONTENT);
}

#[test]
fn a_download_with_the_wrong_sum_is_discarded() {
    let machine = Machine::serving_kubectl(Reply::Whole(b"something else".into()));
    assert!(matches!(machine.failure(Program::Kubectl), InstallError::Checksum { .. }));
}

#[test]
fn a_truncated_download_is_discarded() {
    let machine = Machine::serving_kubectl(Reply::Truncated(CONTENT.into()));
    assert!(matches!(machine.failure(Program::Kubectl), InstallError::Download { .. }));
}

#[test]
fn a_page_that_is_no_checksum_is_refused() {
    let machine = Machine::new(vec![("kubectl.sha256", Reply::Whole(b"<html>Sign in</html>".into()))]);
    assert!(matches!(machine.failure(Program::Kubectl), InstallError::NoChecksum { .. }));
}

#[test]
fn a_missing_release_is_reported_with_its_url_and_the_remedy() {
    let reason = Machine::new(vec![]).failure(Program::ApiServer).into();
    let message = Error::Missing { program: Program::ApiServer, reason }.to_string();
    for part in ["/kube-apiserver.sha256", "404", "set KUBEBUILDER_ASSETS"] {
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn what_an_interrupted_installation_left_is_not_used() {
    let machine = Machine::serving_kubectl(Reply::Whole(CONTENT.into()));
    let left = machine.put(".cache/regent/sandbox-1.34.3/staging/kubectl", b"half");

    assert_eq!(fs::read(machine.search.locate(Program::Kubectl).unwrap()).unwrap(), CONTENT);
    assert!(!left.exists());
}

#[test]
fn micromamba_is_preferred_and_its_failure_is_reported() {
    let mut machine = Machine::serving_kubectl(Reply::Whole(CONTENT.into()));
    fs::create_dir(machine.home.path().join("bin")).unwrap();
    // A shell fails on micromamba's arguments, and says so.
    std::os::unix::fs::symlink("/bin/sh", machine.home.path().join("bin/micromamba")).unwrap();

    let error = machine.failure(Program::Kubectl);

    assert!(matches!(&error, InstallError::Tool { log_tail, .. } if log_tail.contains("create")), "{error}");
    assert!(machine.requests().is_empty());
}
