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
mod stage;
mod usage;

use std::path::Path;

const PARTS: [&str; 4] = ["growth", "mix", "large", "churn"];

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let defaults = [("--deployments", 500), ("--nodes", 1000), ("--large", 100_000), ("--seconds", 1800)];
    let Some((parts, [deployments, nodes, pods, seconds])) = options::read_with_parts(&PARTS, defaults)
    else {
        return;
    };
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("benchmark");
    std::fs::create_dir_all(&directory).unwrap();
    for part in parts {
        let plot = directory.join(format!("{part}.svg"));
        let table = match part {
            "growth" => growth::run(deployments, &plot).await,
            "mix" => mix::run(nodes.try_into().expect("--nodes may be 65535 at most")).await,
            "large" => large::run(pods, &plot).await,
            _ => churn::run(seconds).await,
        };
        println!("\n{table}");
        std::fs::write(plot.with_extension("md"), table.to_string()).unwrap();
    }
    println!("The tables and plots are in {}.", directory.display());
}
