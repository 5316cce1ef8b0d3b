//! The text form of a vector.

use std::io::{self, Write};

/// How the name of a snapshot's directory within the output starts.
pub const SNAPSHOT_PREFIX: &str = "snapshot-";

/// Writes one value a line, each with the fewest digits that read back to the same bits.
pub fn write_values(out: &mut dyn Write, values: &[f64]) -> io::Result<()> {
    let mut digits = zmij::Buffer::new();
    let mut text = Vec::new();
    for batch in values.chunks(4096) {
        text.clear();
        for &value in batch {
            text.extend_from_slice(digits.format(value).as_bytes());
            text.push(b'\n');
        }
        out.write_all(&text)?;
    }
    Ok(())
}
