//! The least that a broker can cost: read, append unparsed, answer, and sync in the background.
//!
//! It serves `gantry bench`, whose opaques count from 0 on each connection. It uses no crate, so that the benchmark can
//! have it optimised in a second.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::time::Duration;

/// Gantry's default.
const SYNC_PERIOD: Duration = Duration::from_millis(100);
/// As long as a broker's.
const ANSWER: &str = concat!(
    r#"{"code":0,"flag":1,"version":513,"language":"OTHER","extFields":{"msgId":"7F00000100002A9F0000000000000000","#,
    r#""queueId":"0","queueOffset":"1000000","MSG_REGION":"DefaultRegion","TRACE_ON":"true"},"opaque":"#
);

fn main() -> io::Result<()> {
    let mut log = File::create(std::env::args_os().nth(1).ok_or(io::Error::other("usage: floor FILE"))?)?;
    let (listener, unsynced) = (TcpListener::bind("127.0.0.1:0")?, log.try_clone()?);
    println!("{}", listener.local_addr()?);
    std::thread::spawn(move || {
        while unsynced.sync_data().is_ok() {
            std::thread::sleep(SYNC_PERIOD);
        }
    });
    for socket in listener.incoming() {
        let (mut socket, mut input, mut output) = (socket?, vec![0; 256 << 10], Vec::new());
        let (mut held, mut opaque) = (0, 0_u32);
        socket.set_nodelay(true)?;
        while let read @ 1.. = socket.read(&mut input[held..])? {
            log.write_all(&input[held..held + read])?;
            let (filled, mut used) = (held + read, 0);
            while let Some(&prefix) = input[used..filled].first_chunk()
                && let end = used + 4 + u32::from_be_bytes(prefix) as usize
                && end <= filled
            {
                answer(opaque, &mut output)?;
                (used, opaque) = (end, opaque + 1);
            }
            input.copy_within(used..filled, 0);
            held = filled - used;
            socket.write_all(&output)?;
            output.clear();
        }
    }
    Ok(())
}

fn answer(opaque: u32, out: &mut Vec<u8>) -> io::Result<()> {
    let header_len = ANSWER.len() as u32 + opaque.checked_ilog10().unwrap_or(0) + 2;
    for part in [&(header_len + 4).to_be_bytes(), &header_len.to_be_bytes(), ANSWER.as_bytes()] {
        out.extend_from_slice(part);
    }
    write!(out, "{opaque}}}")
}
