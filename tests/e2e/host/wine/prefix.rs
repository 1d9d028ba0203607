//! A Windows of the test's own, under Wine, with the supervisor and `daemon.c` in the rig's directory.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use crate::harness::{Check, ensure, eventually, holds};
use crate::host::rig::{Rig, TAG};

const REMEDY: &str = "it needs the packages wine, wine64 and gcc-mingw-w64-x86-64-win32";
const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub struct Windows {
    pub rig: Rig,
}

fn succeed(command: &mut Command) {
    let status = command.status().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}; {REMEDY}"));
    assert!(status.success(), "{command:?} ended with {status}; {REMEDY}");
}

/// Built here, so that it cannot be stale.
fn program() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| {
        // What cargo sets for a test would make the build scripts of dependencies run again.
        let is_cargos =
            |name: &str| ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"].iter().any(|it| name.starts_with(it));
        let mut build = Command::new(Path::new(ROOT).join(".ci/windows"));
        succeed(
            build
                .args(["build", "--quiet"])
                .env_clear()
                .envs(std::env::vars().filter(|(name, _)| !is_cargos(name))),
        );
        Path::new(ROOT).join("target/windows/x86_64-pc-windows-gnu/debug/regent.exe")
    })
}

fn in_prefix(directory: &Path, program: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(directory).env(TAG, directory).stdin(Stdio::null());
    command.env("WINEPREFIX", directory.join("prefix")).env("WINEDEBUG", "-all,+eventlog");
    // These two would be downloaded, and the third would add menus to the user's desktop.
    command.env("WINEDLLOVERRIDES", "mscoree,mshtml,winemenubuilder.exe=").env_remove("DISPLAY");
    command
}

impl Windows {
    /// What the system's processes report to the Event Log appears in the rig's `log`.
    pub fn boot(mut rig: Rig) -> Self {
        std::fs::copy(program(), rig.path("regent.exe")).unwrap();
        let source = |name| Path::new(ROOT).join("tests/e2e/host/wine").join(name);
        let compile = |output, name, options: &[&str]| {
            succeed(
                Command::new("x86_64-w64-mingw32-gcc")
                    .arg(source(name))
                    .arg("-o")
                    .arg(rig.path(output))
                    .args(options),
            );
        };
        compile("daemon.exe", "daemon.c", &["-lws2_32"]);
        compile("bcryptprimitives.dll", "random.c", &["-shared", "-lbcrypt"]);
        std::fs::create_dir(rig.path("prefix")).unwrap();
        let directory = rig.directory().to_owned();
        rig.client = Box::new(move || {
            let mut command = in_prefix(&directory, "wine");
            command.arg("regent.exe");
            command
        });
        let windows = Self { rig };
        let log =
            || std::fs::File::options().create(true).append(true).open(windows.rig.path("log")).unwrap();
        // The run that makes the prefix has a service manager too, which must be gone before the real one starts.
        // That one stays up between commands, or its own shutdown could be what ends the children.
        let steps = [
            ("wine", "wineboot"),
            ("wineserver", "--wait"),
            ("wineserver", "--persistent"),
            ("wine", "wineboot"),
        ];
        for (program, argument) in steps {
            succeed(in_prefix(windows.rig.directory(), program).arg(argument).stdout(log()).stderr(log()));
        }
        windows
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = in_prefix(self.rig.directory(), "wine");
        command.args(words);
        command
    }

    pub async fn attempt(&self, words: &str) -> Check<String> {
        let command = self.command(&words.split_whitespace().collect::<Vec<_>>());
        let output = tokio::process::Command::from(command).output().await?;
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        ensure!(output.status.success(), "{words} ended with {}: {text}", output.status);
        Ok(text)
    }

    pub async fn run(&self, words: &str) -> String {
        self.attempt(words).await.unwrap()
    }

    /// Its state, its checkpoint and its exit code.
    pub async fn service(&self, name: &str) -> Check<(String, u32, u32)> {
        let text = self.attempt(&format!("daemon.exe --service {name}")).await?;
        let [state, checkpoint, code] = text.split(' ').collect::<Vec<_>>()[..] else {
            return Err(text.into());
        };
        Ok((state.into(), checkpoint.parse()?, code.parse()?))
    }

    pub async fn is(&self, name: &str, state: &str) {
        eventually(&format!("{name} is {state}"), async || {
            let (seen, ..) = self.service(name).await?;
            holds!(seen == state, "it is {seen}")
        })
        .await;
    }

    /// The Linux processes behind those Windows programs whose command lines have `text`.
    pub fn processes(&self, text: &str) -> Vec<(i32, String)> {
        self.rig.survivors().into_iter().filter(|(_, line)| line.contains(text)).collect()
    }
}

impl Drop for Windows {
    fn drop(&mut self) {
        let _ = in_prefix(self.rig.directory(), "wineserver").arg("--kill").status();
    }
}
