//! Figures, side by side.

use std::fmt;

/// One figure from each round, in order of size.
#[derive(Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn one(value: f64) -> Self {
        Self(vec![value])
    }

    pub fn add(&mut self, value: f64) {
        self.0.push(value);
        self.0.sort_by(f64::total_cmp);
    }

    fn median(&self) -> f64 {
        self.0[(self.0.len() - 1) / 2].midpoint(self.0[self.0.len() / 2])
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let round = |value: f64| if value < 20.0 { (value * 10.0).round() / 10.0 } else { value.round() };
        f.pad(&match self.0[..] {
            [_, .., worst] => format!("{} ({}, {})", round(self.median()), round(worst), self.0.len()),
            _ => round(self.median()).to_string(),
        })
    }
}

pub struct Table {
    title: String,
    columns: Vec<String>,
    has_ratio: bool,
    rows: Vec<(String, Vec<Samples>)>,
}

impl Table {
    pub fn new(title: String, columns: &[impl ToString]) -> Self {
        Self {
            title,
            columns: columns.iter().map(ToString::to_string).collect(),
            has_ratio: false,
            rows: Vec::new(),
        }
    }

    /// Adds the first column's median divided by the second's.
    pub fn with_ratio(self) -> Self {
        Self { has_ratio: true, ..self }
    }

    /// Fills the next column of `row`, and shows it as progress.
    pub fn put(&mut self, row: impl Into<String>, cell: Samples) {
        let row = row.into();
        eprintln!("  {}: {cell}", row.trim());
        match self.rows.iter_mut().find(|(name, _)| *name == row) {
            Some((_, cells)) => cells.push(cell),
            None => self.rows.push((row, vec![cell])),
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<60}", self.title)?;
        self.columns.iter().try_for_each(|column| write!(f, "{column:>20}"))?;
        writeln!(f, "{}", if self.has_ratio { "  first / second" } else { "" })?;
        for (name, cells) in &self.rows {
            write!(f, "{name:<60}")?;
            cells.iter().try_for_each(|cell| write!(f, "{cell:>20}"))?;
            match &cells[..] {
                [first, second] if self.has_ratio && second.median() > 0.0 => {
                    writeln!(f, "{:>16.2}", first.median() / second.median())?;
                }
                _ => writeln!(f)?,
            }
        }
        Ok(())
    }
}
