//! Columns as `kubectl get` has them, which `grep` and `awk` can read too.

use std::fmt::{self, Display};

use comfy_table::{CellAlignment, presets};

use super::safe;

pub struct Table(comfy_table::Table);

impl Table {
    /// `headings` are separated by spaces. One that starts with `>` is over numbers, which go to the right.
    pub fn new(headings: &str) -> Self {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING).set_header(headings.split(' ').map(|it| it.trim_start_matches('>')));
        for (column, heading) in table.column_iter_mut().zip(headings.split(' ')) {
            column.set_padding((0, 3));
            if heading.starts_with('>') {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        Self(table)
    }

    /// An empty cell shows as `-`.
    pub fn row(&mut self, cells: &[&dyn Display]) {
        let shown = |text: String| if text.is_empty() { "-".to_owned() } else { safe(&text) };
        self.0.add_row(cells.iter().map(|cell| shown(cell.to_string())));
    }
}

impl Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.trim_fmt())
    }
}
