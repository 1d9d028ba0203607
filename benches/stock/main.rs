//! What stock and Regent cost, and what they cost the API server, under the same flags and the same work.
//!
//! `cargo bench --bench stock [-- PART... --NAME=N...]`. `docs/testing.md` gives the parts, the options and the
//! method. It reads `/proc`, so it needs Linux.

#![allow(clippy::unwrap_used, clippy::expect_used, unreachable_pub)]

mod churn;
mod growth;
#[path = "../../tests/e2e/harness/mod.rs"]
mod harness;
mod large;
mod mix;
mod options;
mod plot;
mod report;
mod rollout;
mod server;
mod stage;
mod usage;

use std::path::{Path, PathBuf};

const PARTS: [&str; 5] = ["growth", "mix", "server", "large", "churn"];

fn output() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("benchmark")
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let defaults = [
        ("--deployments", 500),
        ("--nodes", 1000),
        ("--rounds", 4),
        ("--writes", 1000),
        ("--large", 150_000),
        ("--seconds", 1800),
    ];
    let Some((parts, [deployments, nodes, rounds, writes, pods, seconds])) =
        options::read_with_parts(&PARTS, defaults)
    else {
        return;
    };
    let directory = output();
    std::fs::create_dir_all(&directory).unwrap();
    for part in parts {
        let plot = directory.join(format!("{part}.svg"));
        let table = match part {
            "growth" => growth::run(deployments, &plot).await.to_string(),
            "mix" => {
                mix::run(nodes.try_into().expect("--nodes may be 65535 at most"), rounds).await.to_string()
            }
            "server" => server::run(writes).await,
            "large" => large::run(pods, &plot).await.to_string(),
            _ => churn::run(seconds).await.to_string(),
        };
        println!("\n{table}");
        std::fs::write(plot.with_extension("md"), table).unwrap();
    }
    println!("The tables and plots are in {}.", directory.display());
}
