//! A connection whose requests are encoded into one buffer and whose answers are read where they arrive, so that the
//! generator takes little of the CPU that it may share with the broker.

use anyhow::{Result, bail, ensure};
use bytes::{Buf, BytesMut};
use gantry_acl::Credentials;
use gantry_protocol::{Command, Frame, FrameWriter, next_frame};
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::time::{Interval, MissedTickBehavior};

use crate::reach::{CALL_PATIENCE, Reach, Stream};

const READ_BYTES: usize = 128 << 10;

pub struct Wire {
    reader: ReadHalf<Stream>,
    writer: WriteHalf<Stream>,
    credentials: Option<Credentials>,
    input: BytesMut,
    output: Vec<u8>,
    written: usize,
    unflushed: bool,
    silence: Interval,
    was_answered: bool,
}

impl Wire {
    pub async fn connect(reach: &Reach, address: &str) -> Result<Self> {
        let (reader, writer) = tokio::io::split(reach.dial(address).await?);
        let mut silence = tokio::time::interval(CALL_PATIENCE);
        silence.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Self {
            reader,
            writer,
            credentials: reach.credentials.clone(),
            input: BytesMut::new(),
            output: Vec::new(),
            written: 0,
            unflushed: false,
            silence,
            was_answered: true,
        })
    }

    pub fn is_written(&self) -> bool {
        self.output.is_empty()
    }

    /// Queues the request that `fill` finishes.
    pub fn request(&mut self, code: i32, opaque: i32, fill: impl FnOnce(FrameWriter<'_>)) -> Result<()> {
        let (start, out) = (self.output.len(), &mut self.output);
        fill(FrameWriter::request(out, code, opaque));
        if let Some(credentials) = &self.credentials {
            credentials.sign(Command::parse(&out.split_off(start).into())?).encode(out);
        }
        Ok(())
    }

    /// Waits until something is written or read. It may be cancelled at any point.
    pub async fn advance(&mut self, awaits_answers: bool) -> Result<()> {
        self.input.reserve(READ_BYTES);
        let unwritten = &self.output[self.written..];
        let write = async {
            if unwritten.is_empty() {
                self.writer.flush().await.map(|()| 0)
            } else {
                self.writer.write(unwritten).await
            }
        };
        tokio::select! {
            biased;
            count = write, if !unwritten.is_empty() || self.unflushed => {
                let count = count?;
                (self.written, self.unflushed) = (self.written + count, count > 0);
                if self.written == self.output.len() {
                    self.output.clear();
                    self.written = 0;
                }
            }
            count = self.reader.read_buf(&mut self.input) => {
                ensure!(count? > 0, "the broker closed the connection");
                self.was_answered = true;
            }
            _ = self.silence.tick() => if !std::mem::replace(&mut self.was_answered, !awaits_answers) && awaits_answers {
                bail!("the broker has answered nothing for {CALL_PATIENCE:?}");
            },
        }
        Ok(())
    }

    /// Lends `take` each answer that has arrived.
    pub fn answers(&mut self, mut take: impl FnMut(&Frame<'_>) -> Result<()>) -> Result<()> {
        while let Some(bytes) = next_frame(&self.input)? {
            let (mut frame, len) = (Frame::default(), bytes.len());
            frame.fill(bytes)?;
            if frame.is_response() {
                take(&frame)?;
            }
            drop(frame);
            self.input.advance(len);
        }
        Ok(())
    }
}
