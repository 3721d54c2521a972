use std::io;
use std::time::Duration;

use gantry_protocol::{Command, Frame, next_frame};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::Stream;

const PATIENCE: Duration = Duration::from_secs(1);
const MAX_REQUEST_BYTES: usize = 16 << 10;

/// Answers a client's first request with the reason why it is not served, and closes. A bare close would tell its
/// user nothing.
pub async fn turn_away(mut stream: Stream, code: i32, reason: &str) {
    let explain = async {
        let mut request = Vec::new();
        while next_frame(&request)?.is_none() {
            if request.len() > MAX_REQUEST_BYTES || stream.read_buf(&mut request).await? == 0 {
                return Ok(0);
            }
        }
        let opaque = Frame::parse(next_frame(&request)?.unwrap_or_default())?.opaque;
        stream.write_all(&Command::response(code).with_remark(reason).with_opaque(opaque).to_bytes()).await?;
        stream.shutdown().await?;
        // Closing with unread input would reset the connection, and could take the answer with it.
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    let _: Result<io::Result<u64>, _> = tokio::time::timeout(PATIENCE, explain).await;
}
