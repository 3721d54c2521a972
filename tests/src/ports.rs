use std::fs::File;
use std::net::Ipv4Addr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

const BLOCK: u16 = 5;
/// Below the ports that the kernel gives to outgoing connections, so a stopped server's stay free.
const FIRST: u16 = 20_000;
const BLOCKS: u16 = 2_000;

/// One server's ports, reserved against every other test on the machine until dropped.
pub struct Ports {
    base: u16,
    _lock: File,
}

impl Ports {
    pub fn reserve() -> Self {
        let locks = std::env::temp_dir().join(format!("gantry-test-ports-{}", rustix::process::getuid().as_raw()));
        std::fs::create_dir_all(&locks).expect("the temporary directory is writable");
        let start = fastrand::u16(..BLOCKS);
        let mut bases = (0..BLOCKS).map(|step| FIRST + (start + step) % BLOCKS * BLOCK);
        let reserved = bases.find_map(|base| {
            let lock = File::create(locks.join(base.to_string())).ok()?;
            lock.try_lock().ok()?;
            let ports = Self { base, _lock: lock };
            (base..base + BLOCK).chain([ports.grpc()]).all(is_free).then_some(ports)
        });
        reserved.expect("a free block of ports")
    }

    pub fn vip(&self) -> u16 {
        self.base
    }

    pub fn http(&self) -> u16 {
        self.base + 1
    }

    /// The status and body of a GET on the HTTP port, or `None` if nothing answers.
    pub async fn get(&self, path: &str) -> Option<(u16, String)> {
        let mut stream = TcpStream::connect(("127.0.0.1", self.http())).await.ok()?;
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.ok()?;
        let mut answer = String::new();
        tokio::time::timeout(crate::PATIENCE, stream.read_to_string(&mut answer)).await.ok()?.ok()?;
        Some((answer.split(' ').nth(1)?.parse().ok()?, answer.split_once("\r\n\r\n")?.1.to_owned()))
    }

    pub fn main(&self) -> u16 {
        self.base + 2
    }

    pub fn replication(&self) -> u16 {
        self.base + 3
    }

    /// These follow the last block.
    pub fn grpc(&self) -> u16 {
        FIRST + BLOCKS * BLOCK + (self.base - FIRST) / BLOCK
    }

    /// For the test's own use.
    pub fn spare(&self) -> u16 {
        self.base + 4
    }
}

/// Binds without listening: a child that another thread is forking may hold a copy of the socket for a moment,
/// and only a listening one would keep the server off its port.
fn is_free(port: u16) -> bool {
    let socket = TcpSocket::new_v4().expect("a socket");
    socket.set_reuseaddr(true).and_then(|()| socket.bind((Ipv4Addr::LOCALHOST, port).into())).is_ok()
}
