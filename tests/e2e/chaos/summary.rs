//! The figures of a long run, which each of its parts keeps in a file.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

#[derive(Default, Deserialize, Serialize)]
pub struct Summary {
    counts: BTreeMap<String, usize>,
    /// In milliseconds.
    times: BTreeMap<String, Vec<f64>>,
}

impl Summary {
    pub fn count(&mut self, name: impl Into<String>, more: usize) {
        *self.counts.entry(name.into()).or_default() += more;
    }

    pub fn time(&mut self, name: impl Into<String>, more: impl IntoIterator<Item = f64>) {
        let times = self.times.entry(name.into()).or_default();
        times.extend(more);
        times.sort_by(f64::total_cmp);
    }

    /// Saves this as one part of a run, and returns the sum of the parts that have passed so far.
    pub fn add_to_run(&self, directory: &Path, part: u64) -> Self {
        // Whole or not at all, since other parts may be ending too.
        let staged = directory.with_extension(part.to_string());
        std::fs::write(&staged, serde_json::to_vec(self).unwrap()).unwrap();
        std::fs::rename(staged, directory.join(format!("{part}.json"))).unwrap();
        let mut sum = Self::default();
        for file in std::fs::read_dir(directory).unwrap() {
            let Self { counts, times } =
                serde_json::from_slice(&std::fs::read(file.unwrap().path()).unwrap()).unwrap();
            counts.into_iter().for_each(|(name, count)| sum.count(name, count));
            times.into_iter().for_each(|(name, times)| sum.time(name, times));
        }
        sum
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.counts.iter().try_for_each(|(name, count)| writeln!(f, "{count:>8}  {name}"))?;
        for (name, times) in self.times.iter().filter(|(_, times)| !times.is_empty()) {
            let [median, most, worst] = [50, 90, 100].map(|rank| times[(times.len() - 1) * rank / 100]);
            writeln!(
                f,
                "{name}: {median:.0} ms (median), {most:.0} ms (90%), {worst:.0} ms (worst) of {}",
                times.len()
            )?;
        }
        Ok(())
    }
}
