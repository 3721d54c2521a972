//! Fills a broker quickly, with requests that are encoded once.

use std::io::{Read, Write};
use std::net::TcpStream;

use gantry_protocol::{Command, next_frame};

const IN_FLIGHT: usize = 250;

/// Sends the requests round and round until `count` have been sent, and returns how many of them succeeded.
pub fn send(address: &str, requests: &[Command], count: usize) -> u64 {
    let blocks: Vec<Vec<u8>> =
        requests.chunks_exact(IN_FLIGHT).map(|block| block.iter().flat_map(Command::to_bytes).collect()).collect();
    let mut socket = TcpStream::connect(address).expect("the broker is up");
    let (mut input, mut chunk, mut succeeded) = (Vec::new(), vec![0; 1 << 16], 0);
    for block in blocks.iter().cycle().take(count / IN_FLIGHT) {
        socket.write_all(block).expect("the broker reads");
        let (mut answered, mut used) = (0, 0);
        while answered < IN_FLIGHT {
            if let Some(frame) = next_frame(&input[used..]).expect("a frame") {
                // Both brokers write the code first, and parsing all of it would make this the bottleneck.
                succeeded += u64::from(frame[8..].starts_with(b"{\"code\":0,"));
                (answered, used) = (answered + 1, used + frame.len());
            } else {
                let read = socket.read(&mut chunk).ok().filter(|&read| read > 0).expect("the broker answers");
                input.extend_from_slice(&chunk[..read]);
            }
        }
        input.drain(..used);
    }
    succeeded
}
