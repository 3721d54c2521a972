//! Holds the manual against the code. With `REWRITE_DOCS` set, as by `make docs`, stale tables are written anew.

#![cfg(test)]

mod commands;
mod keys;
mod resources;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// With a table's name, the line above that table.
const MARK: &str = "<!-- make docs: ";

/// In Markdown, by name.
type Tables = BTreeMap<String, String>;

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let docs = root.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let paths = docs.chain([root.join("README.md")]).filter(|path| path.extension().is_some_and(|it| it == "md"));
    paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn row(cells: &[impl AsRef<str>]) -> String {
    let cell = |text: &str| Vec::from_iter(text.split_whitespace().chain(["|"])).join(" ");
    format!("| {}\n", Vec::from_iter(cells.iter().map(|it| cell(&it.as_ref().replace('|', "\\|")))).join(" "))
}

fn head(cells: &[&str]) -> String {
    format!("{}|{}\n", row(cells), "---|".repeat(cells.len()))
}

/// Takes the tables that it uses.
fn filled(page: &str, tables: &mut Tables) -> String {
    let (mut lines, mut new) = (page.lines().peekable(), String::new());
    while let Some(line) = lines.next() {
        new.extend([line, "\n"]);
        if let Some(name) = line.strip_prefix(MARK).and_then(|rest| rest.strip_suffix(" -->")) {
            while lines.next_if(|line| line.starts_with('|')).is_some() {}
            new += &tables.remove(name).unwrap_or_else(|| panic!("there is no table {name:?}, or it is used twice"));
        }
    }
    new
}

#[test]
fn every_key_and_field_is_in_the_manual_as_the_code_has_it() {
    let mut tables = keys::tables();
    tables.extend(resources::tables());
    for (path, page) in pages().into_iter().filter(|(_, page)| page.contains(MARK)) {
        match filled(&page, &mut tables) {
            new if new == page => {}
            new if std::env::var_os("REWRITE_DOCS").is_some() => std::fs::write(path, new).unwrap(),
            _ => {
                panic!("{path:?} is stale. Its tables come from comments in the code: edit those, and run `make docs`")
            }
        }
    }
    assert!(tables.is_empty(), "no page has `{MARK}NAME -->` for {:?}", tables.keys());
}
