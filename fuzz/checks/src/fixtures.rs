//! What official clients and Apache's servers really sent, as seeds.

use std::fs;
use std::path::{Path, PathBuf};

use gantry_protocol::Frame;

/// The recorded frames whose file names begin with `prefix`.
pub fn frames(prefix: &str) -> Vec<Vec<u8>> {
    let inside = |dir: PathBuf| fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../protocol/tests/fixtures");
    let mut files: Vec<_> = inside(root).filter(|path| path.is_dir()).flat_map(inside).collect();
    files.retain(|path| path.file_name().unwrap().to_string_lossy().starts_with(prefix));
    files.sort();
    assert!(!files.is_empty(), "no fixture is named {prefix}");
    files.iter().map(|path| fs::read(path).unwrap()).collect()
}

pub fn bodies(prefix: &str) -> Vec<Vec<u8>> {
    frames(prefix).iter().map(|bytes| Frame::parse(bytes).unwrap().body.to_vec()).collect()
}

pub fn headers(header_type: u8) -> Vec<Vec<u8>> {
    let header = |bytes: &Vec<u8>| bytes[8..bytes.len() - Frame::parse(bytes).unwrap().body.len()].to_vec();
    frames("").iter().filter(|bytes| bytes[4] == header_type).map(header).collect()
}
