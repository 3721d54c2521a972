//! Moving in from Apache RocketMQ, and back from a copy of a volume.
//!
//! The tests that start Apache's brokers are ignored, and `make test-migration` runs them.

mod files;
mod importing;
mod live;
mod recording;
mod refusals;
mod restoring;

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use gantry_tests::{Maker, PATIENCE, Server};

/// Of Apache's servers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Release {
    Four,
    Five,
}

impl Release {
    fn broker(self, nameservers: &str, settings: &str) -> Server {
        self.with_jars(Server::new_broker(
            Maker::Apache,
            nameservers,
            &format!("maxHashSlotNum=100 maxIndexNum=1000 {settings}"),
        ))
    }

    async fn nameserver(self) -> Server {
        started(self.with_jars(Server::new_nameserver(Maker::Apache, ""))).await
    }

    fn with_jars(self, mut server: Server) -> Server {
        if self == Self::Four {
            server.set_variable("RMQ_JARS", "4-broker");
        }
        server
    }
}

/// On a busy machine, Apache's servers take minutes.
async fn started(mut server: Server) -> Server {
    let begun = Instant::now();
    server.spawn();
    while !server.is_ready().await && server.process().status().is_none() && begun.elapsed() < 2 * PATIENCE {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    server.wait_ready().await;
    server
}

fn run(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?}");
}

fn copy_dir(from: &Path, to: &Path) {
    run(Command::new("cp").arg("-a").args([from, to]));
}

fn edit(file: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = std::fs::read(file).unwrap();
    change(&mut bytes);
    std::fs::write(file, bytes).unwrap();
}

/// Changes the first byte of `text`, in whichever of the directory's files has it, and returns that file's name.
fn spoil(dir: &Path, text: &str) -> String {
    let find = |bytes: &[u8]| bytes.windows(text.len()).position(|window| window == text.as_bytes());
    let mut files = crate::recovery::files_in(dir).into_iter();
    let (at, file) = files.find_map(|file| Some((find(&std::fs::read(&file).unwrap())?, file))).unwrap();
    edit(&file, |bytes| bytes[at] ^= 1);
    file.file_name().unwrap().to_str().unwrap().to_owned()
}

/// Every file under `dir`, with its time and content.
fn listing(dir: &Path) -> Vec<(std::path::PathBuf, std::time::SystemTime, u32)> {
    let describe = |path: std::path::PathBuf| match path.is_dir() {
        true => listing(&path),
        false => {
            let (time, bytes) = (path.metadata().unwrap().modified().unwrap(), std::fs::read(&path).unwrap());
            vec![(path, time, crc32fast::hash(&bytes))]
        }
    };
    crate::recovery::files_in(dir).into_iter().flat_map(describe).collect()
}
