//! Kubernetes quantities, as numbers of bytes.

const MIB: u64 = 1 << 20;

/// Fractions of a byte are dropped.
pub fn bytes(quantity: &str) -> Option<u64> {
    let digits = quantity.find(|c: char| !c.is_ascii_digit() && !"+.".contains(c)).unwrap_or(quantity.len());
    let (number, suffix) = (quantity[..digits].parse::<f64>().ok()?, &quantity[digits..]);
    let power = |suffixes: [&str; 6]| Some(suffixes.iter().position(|known| *known == suffix)? as i32 + 1);
    let factor = match (power(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]), power(["k", "M", "G", "T", "P", "E"]), suffix) {
        (Some(power), ..) => 1024_f64.powi(power),
        (_, Some(power), _) => 1000_f64.powi(power),
        (.., "") => 1.0,
        (.., "m") => 1e-3,
        _ => 10_f64.powi(suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
    };
    Some((number * factor) as u64)
}

pub fn text(bytes: u64) -> String {
    match (bytes % MIB, bytes / MIB % 1024) {
        (0, 0) => format!("{}Gi", bytes / MIB / 1024),
        (0, _) => format!("{}Mi", bytes / MIB),
        _ => bytes.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_writing_a_size_is_read_and_what_is_written_reads_back() {
        for (quantity, expected) in [
            ("1.5Gi", 1536 * MIB),
            ("2G", 2_000_000_000),
            ("1e9", 1_000_000_000),
            ("1500m", 1),
            ("7", 7),
            ("3Ti", 3 << 40),
        ] {
            assert_eq!((bytes(quantity), bytes(&text(expected))), (Some(expected), Some(expected)), "{quantity}");
        }
        assert_eq!(["", "Gi", "10GB", "-1"].map(bytes), [None; 4]);
    }
}
