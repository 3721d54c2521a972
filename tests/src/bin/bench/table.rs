//! Figures, and their Markdown.

use std::fmt::{self, Display};

pub struct Figure {
    pub name: String,
    pub value: f64,
}

/// Each is named `subject: what`.
pub fn figures<const N: usize>(subject: impl Display, values: [(&str, f64); N]) -> Vec<Figure> {
    values.map(|(what, value)| Figure { name: format!("{subject}: {what}"), value }).into()
}

pub struct Row {
    pub name: String,
    apache: Option<f64>,
    gantry: f64,
}

impl Row {
    /// Gantry's figure over Apache's.
    pub fn ratio(&self) -> Option<f64> {
        self.apache.filter(|&theirs| theirs > 0.0).map(|theirs| self.gantry / theirs)
    }
}

pub struct Table {
    title: String,
    pub rows: Vec<Row>,
}

impl Table {
    pub fn new(title: String, apache: &[Figure], gantry: Vec<Figure>) -> Self {
        let theirs = |name: &str| apache.iter().find(|figure| figure.name == name).map(|figure| figure.value);
        let row = |Figure { name, value }| Row { apache: theirs(&name), name, gantry: value };
        Self { title, rows: gantry.into_iter().map(row).collect() }
    }
}

impl Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "## {}\n", self.title)?;
        if self.rows.iter().all(|row| row.apache.is_none()) {
            writeln!(out, "| | Gantry |\n|---|--:|")?;
            return self.rows.iter().try_for_each(|row| writeln!(out, "| {} | {} |", row.name, rounded(row.gantry)));
        }
        writeln!(out, "| | Apache 5.5.0 | Gantry | Gantry / Apache |\n|---|--:|--:|--:|")?;
        self.rows.iter().try_for_each(|row| {
            let [theirs, ratio] = [row.apache, row.ratio()].map(|value| value.map(rounded).unwrap_or_default());
            writeln!(out, "| {} | {theirs} | {} | {ratio} |", row.name, rounded(row.gantry))
        })
    }
}

pub fn rounded(value: f64) -> String {
    let decimals = [100.0, 10.0].into_iter().filter(|&bound| 0.0 < value && value < bound).count();
    format!("{value:.decimals$}")
}
