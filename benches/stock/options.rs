//! A benchmark's command line.

#![allow(dead_code, reason = "each benchmark uses one of the two")]

/// The values of `--name=N`, in the order of `defaults`. `None` under `cargo test --all-targets`, which runs
/// benchmarks too, but without `--bench`. Exits on an argument that it cannot use.
pub fn read<const N: usize>(defaults: [(&str, u32); N]) -> Option<[u32; N]> {
    read_with_parts(&[], defaults).map(|(_, values)| values)
}

/// Also returns the `parts` that are named, or all of them if none is.
pub fn read_with_parts<const N: usize>(
    parts: &[&'static str],
    defaults: [(&str, u32); N],
) -> Option<(Vec<&'static str>, [u32; N])> {
    std::env::args().find(|argument| argument == "--bench")?;
    let (mut named, mut values) = (Vec::new(), defaults.map(|(_, value)| value));
    for argument in std::env::args().skip(1).filter(|argument| argument != "--bench") {
        let setting = argument.split_once('=').and_then(|(name, value)| {
            let index = defaults.iter().position(|(known, _)| *known == name)?;
            Some((index, value.parse().ok().filter(|value| *value > 0)?))
        });
        match (setting, parts.iter().find(|part| **part == argument)) {
            (Some((index, value)), _) => values[index] = value,
            (None, Some(part)) => named.push(*part),
            (None, None) => {
                let numbers = defaults.map(|(name, value)| format!("{name}={value}")).join(" ");
                eprintln!(
                    "cannot use {argument}: give any of {} {numbers}, with numbers from 1 up",
                    parts.join(" ")
                );
                std::process::exit(2);
            }
        }
    }
    Some((if named.is_empty() { parts.to_vec() } else { named }, values))
}
