//! A benchmark's command line.

/// The values of `--name=N`, in the order of `defaults`. `None` under `cargo test --all-targets`, which runs
/// benchmarks too, but without `--bench`. Exits on an argument that it cannot use.
pub fn read<const N: usize>(defaults: [(&str, u32); N]) -> Option<[u32; N]> {
    std::env::args().find(|argument| argument == "--bench")?;
    let mut values = defaults.map(|(_, value)| value);
    for argument in std::env::args().skip(1).filter(|argument| argument != "--bench") {
        let setting = argument.split_once('=').and_then(|(name, value)| {
            let index = defaults.iter().position(|(known, _)| *known == name)?;
            Some((index, value.parse().ok().filter(|value| *value > 0)?))
        });
        let Some((index, value)) = setting else {
            let known = defaults.map(|(name, value)| format!("{name}={value}")).join(" ");
            eprintln!("cannot use {argument}: give numbers from 1 up for any of {known}");
            std::process::exit(2);
        };
        values[index] = value;
    }
    Some(values)
}
