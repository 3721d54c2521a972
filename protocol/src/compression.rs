//! Compressed bodies. gRPC and remoting clients share no format but zlib.

use std::io::Read;

const GZIP: &[u8] = &[0x1f, 0x8b];
const ZLIB: &[u8] = &[0x78];
const LZ4: &[u8] = &[0x04, 0x22, 0x4d, 0x18];
const ZSTD: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];

/// Whether every SDK undoes this by itself.
pub fn is_common(body: &[u8]) -> bool {
    body.starts_with(ZLIB) || body.starts_with(GZIP)
}

/// `None` if the body is damaged, of no known format, or expands beyond `limit`.
pub fn expand(body: &[u8], limit: usize) -> Option<Vec<u8>> {
    let reader: Box<dyn Read> = match body {
        _ if body.starts_with(GZIP) => Box::new(flate2::bufread::GzDecoder::new(body)),
        _ if body.starts_with(ZLIB) => Box::new(flate2::bufread::ZlibDecoder::new(body)),
        _ if body.starts_with(LZ4) => Box::new(lz4_flex::frame::FrameDecoder::new(body)),
        _ if body.starts_with(ZSTD) => Box::new(ruzstd::decoding::StreamingDecoder::new(body).ok()?),
        _ => return None,
    };
    let mut plain = Vec::new();
    reader.take(limit as u64 + 1).read_to_end(&mut plain).ok()?;
    (plain.len() <= limit).then_some(plain)
}
