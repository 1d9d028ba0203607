//! Generated scenarios: objects from the API server's own schema, and what users, kubelets and drivers do to them, under
//! faults. `docs/generated.md` says how to run them and how they are judged.

mod allowed;
mod author;
mod batch;
mod campaign;
mod kind;
mod outcome;
mod planted;
mod script;
mod shrink;
mod stage;
mod verdict;

use std::env;
use std::path::Path;

use batch::{Setup, Source};
use campaign::Campaign;
use script::Script;
use stage::Program;

fn setup() -> Setup {
    Setup::of(match env::var_os("REGENT_GENERATED_PROGRAM") {
        Some(name) if name == "stock" => Program::Stock,
        path => Program::Regent(path.map(Into::into)),
    })
}

fn scripts(directory: &Path) -> Vec<(String, Source)> {
    let files =
        std::fs::read_dir(directory).unwrap_or_else(|error| panic!("{}: {error}", directory.display()));
    let read = |path: &Path| {
        let script = std::fs::read_to_string(path).unwrap().parse::<Script>();
        (
            path.file_name().unwrap().display().to_string(),
            script.unwrap_or_else(|error| panic!("{}: {error}", path.display())).into(),
        )
    };
    files.map(|file| read(&file.unwrap().path())).collect()
}

/// How far a run goes with what differs.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Depth {
    Suspects,
    Finds,
    Shrunk,
}

/// One scenario of each theme, and the scripts of earlier finds.
#[tokio::test]
async fn fixed_seeds_and_scripts_find_nothing() {
    let (setup, mut campaign) = (setup(), Campaign::default());
    let mut sources = scripts(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/generated/scripts"));
    sources.extend((0..author::THEME_COUNT).map(|seed| (format!("seed {seed}"), seed.into())));
    campaign.run(&setup, sources, &campaign::schedule(0)).await;
    campaign.judge(&setup).await;
    eprintln!("{campaign}");
    campaign.assert_clean();
    campaign.incomplete.retain(|name| !name.starts_with("seed "));
    assert_eq!(campaign.incomplete, [""; 0], "these scripts prove less than they seem to");
}

/// It does nothing unless `REGENT_GENERATED` is a range of seeds, or a directory of scripts.
#[tokio::test]
#[ignore = "a long run, on request"]
async fn nothing_is_found() {
    let Ok(wanted) = env::var("REGENT_GENERATED") else { return };
    let (setup, mut campaign) = (setup(), Campaign::default());
    let depth = match env::var("REGENT_GENERATED_UNTIL").as_deref() {
        Ok("suspects") => Depth::Suspects,
        Ok("finds") => Depth::Finds,
        Ok("shrunk") | Err(_) => Depth::Shrunk,
        Ok(other) => {
            panic!("REGENT_GENERATED_UNTIL is {other:?}, and must be `suspects`, `finds` or `shrunk`")
        }
    };
    match wanted.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?)) {
        Some(seeds) => campaign.run_seeds(&setup, seeds).await,
        None => campaign.run(&setup, scripts(Path::new(&wanted)), &[]).await,
    }
    if depth == Depth::Suspects {
        campaign.finds = std::mem::take(&mut campaign.suspects);
    }
    campaign.judge(&setup).await;
    campaign
        .dismissed
        .iter()
        .for_each(|(name, verdict, outcome)| eprintln!("\n# {name}: {verdict:?}\n{outcome}"));
    eprintln!("{campaign}");
    if depth == Depth::Shrunk {
        campaign.shrink(&setup).await;
    }
    campaign.assert_clean();
}
