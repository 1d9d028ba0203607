//! Stock's figures beside Regent's, as a Markdown table.

use std::fmt;

use crate::stage::Build;

pub struct Table {
    title: String,
    rows: Vec<(String, [Vec<f64>; 2])>,
}

impl Table {
    pub fn new(title: String) -> Self {
        Self { title, rows: Vec::new() }
    }

    /// Shows it as progress too. A row that gets several rounds shows their mean, and the range of their ratios.
    pub fn put(&mut self, build: Build, row: impl Into<String>, figure: f64) {
        let row = row.into();
        eprintln!("  {build:?}: {row}: {}", rounded(figure));
        let at = self.rows.iter().position(|(name, _)| *name == row).unwrap_or_else(|| {
            self.rows.push((row, Default::default()));
            self.rows.len() - 1
        });
        self.rows[at].1[build as usize].push(figure);
    }
}

/// To three digits, or to a whole number.
fn rounded(figure: f64) -> String {
    let decimals = [100., 10., 1.].iter().filter(|limit| figure.abs() < **limit).count();
    format!("{figure:.decimals$}")
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| {} | stock | Regent | ratio |\n|---|---|---|---|", self.title)?;
        for (name, rounds) in &self.rows {
            let ratios = rounds[1].iter().zip(&rounds[0]).map(|(regent, stock)| regent / stock);
            let range = ratios
                .clone()
                .reduce(f64::min)
                .zip(ratios.reduce(f64::max))
                .filter(|(least, most)| least < most);
            let range = range
                .map(|(least, most)| format!(" ({} to {})", rounded(least), rounded(most)))
                .unwrap_or_default();
            let [stock, regent] = rounds
                .each_ref()
                .map(|all| (!all.is_empty()).then(|| all.iter().sum::<f64>() / all.len() as f64));
            let ratio = regent.zip(stock).map(|(regent, stock)| regent / stock).filter(|it| it.is_finite());
            let [stock, regent, ratio] = [stock, regent, ratio].map(|it| it.map(rounded).unwrap_or_default());
            writeln!(f, "| {name} | {stock} | {regent} | {ratio}{range} |")?;
        }
        Ok(())
    }
}

/// Figures under any columns, as a Markdown table. Every row gets its columns in the same order.
pub struct Grid {
    columns: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Grid {
    pub fn new(title: &str) -> Self {
        Self { columns: vec![title.into()], rows: Vec::new() }
    }

    /// Shows it as progress too.
    pub fn put(&mut self, row: &str, column: &str, figure: f64) {
        eprintln!("  {row}, {column}: {}", rounded(figure));
        if !self.columns.iter().any(|known| known == column) {
            self.columns.push(column.into());
        }
        match self.rows.iter_mut().find(|cells| cells[0] == row) {
            Some(cells) => cells.push(rounded(figure)),
            None => self.rows.push(vec![row.into(), rounded(figure)]),
        }
    }
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| {} |\n|{}", self.columns.join(" | "), "---|".repeat(self.columns.len()))?;
        self.rows.iter().try_for_each(|cells| writeln!(f, "| {} |", cells.join(" | ")))
    }
}
