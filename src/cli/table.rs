//! Tables and JSON for a terminal.

use regent_base::log::one_line;

/// Errors quote users' objects, so no cell may reach the terminal with control characters in it.
pub(super) fn columns<const N: usize>(rows: &[[String; N]]) -> String {
    let rows: Vec<_> = rows.iter().map(|row| row.each_ref().map(|cell| one_line(cell).to_string())).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(|column| if column + 1 < N { width(column) + 2 } else { 0 });
    let line = |row: &[String; N]| {
        row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect::<String>() + "\n"
    };
    rows.iter().map(line).collect()
}

/// JSON may leave some control characters as they are.
pub(super) fn json(value: &impl serde::Serialize) -> String {
    format!("{:#}", serde_json::json!(value)).lines().map(|line| one_line(line) + "\n").collect()
}
