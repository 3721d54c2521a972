//! Makes the checksums of a spoiled file right again, so that what lies behind them is reached.

use std::path::Path;

const ENVELOPE_HEAD: usize = 20;
const SEGMENT_HEAD: usize = 32;
const FRAME_HEAD: usize = 10;

/// Queue files are left alone: a pointer with a right checksum is beyond doubt, so there is nothing behind it to check.
pub fn mend(path: &Path, bytes: &mut [u8]) {
    let name = path.file_name().unwrap().to_str().unwrap();
    match (name, name.parse()) {
        ("snapshot" | "snapshot.copy", _) => mend_envelope(bytes),
        ("checkpoint", _) => bytes.chunks_mut(4096).for_each(|slot| _ = slot.get_mut(..48).map(mend_envelope)),
        (_, Ok(base)) => _ = bytes.get_mut(SEGMENT_HEAD..).map(|frames| mend_frames(frames, base)),
        _ => {}
    }
}

fn mend_envelope(bytes: &mut [u8]) {
    let Some((covered, sum)) = bytes.split_last_chunk_mut::<4>() else { return };
    let Some(len) = covered.len().checked_sub(ENVELOPE_HEAD) else { return };
    covered[12..ENVELOPE_HEAD].copy_from_slice(&(len as u64).to_be_bytes());
    *sum = crc32fast::hash(covered).to_be_bytes();
}

fn mend_frames(mut rest: &mut [u8], mut offset: u32) {
    while let Some(&[.., a, b, c, d, _, _]) = rest.first_chunk::<FRAME_HEAD>() {
        let len = u32::from_be_bytes([a, b, c, d]);
        let Some(frame) = rest.split_off_mut(..FRAME_HEAD.max(len as usize)) else { return };
        let mut hasher = crc32fast::Hasher::new_with_initial(offset);
        hasher.update(&frame[4..]);
        frame[..4].copy_from_slice(&hasher.finalize().to_be_bytes());
        offset += len;
    }
}
