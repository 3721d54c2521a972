//! A bar for each rate and each tail latency: how many times better than Apache's it is.

use crate::table::{Row, Table};

const LABEL_WIDTH: usize = 460;
const BAR_WIDTH: f64 = 340.0;
const ROW_HEIGHT: usize = 20;
const TOP: usize = 36;

pub fn draw(tables: &[Table]) -> String {
    let bars: Vec<_> = tables.iter().flat_map(|table| &table.rows).filter_map(bar).collect();
    let unit = BAR_WIDTH / bars.iter().fold(1.0, |most, &(_, times, _)| f64::max(most, times));
    let (height, parity) = (TOP + ROW_HEIGHT * bars.len() + 8, LABEL_WIDTH as f64 + unit);
    let rows = bars.iter().enumerate().map(|(index, (name, times, colour))| {
        let (top, width) = (TOP + ROW_HEIGHT * index, times * unit);
        let (line, label_end, value_start) = (top + 12, LABEL_WIDTH - 8, LABEL_WIDTH as f64 + width.max(unit) + 6.0);
        format!(
            r#"<text x="{label_end}" y="{line}" text-anchor="end">{name}</text>
<rect x="{LABEL_WIDTH}" y="{top}" width="{width:.1}" height="15" fill="{colour}"/>
<text x="{value_start:.1}" y="{line}">{times:.1}×</text>
"#
        )
    });
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="860" height="{height}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
<text x="430" y="20" text-anchor="middle" font-size="14">Gantry against Apache RocketMQ 5.5.0 (the line): times as many messages, or times as quick</text>
{}<path d="M{parity:.1} {TOP}V{height}" stroke="black"/>
</svg>
"#,
        rows.collect::<String>()
    )
}

fn bar(row: &Row) -> Option<(&str, f64, &'static str)> {
    let ratio = row.ratio().filter(|&ratio| ratio > 0.0)?;
    match row.name.as_str() {
        name if name.ends_with("messages a second") => Some((name, ratio, "steelblue")),
        name if name.contains("msg/s") && name.contains("p99 ") => Some((name, 1.0 / ratio, "darkorange")),
        _ => None,
    }
}
