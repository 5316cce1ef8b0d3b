//! `_medoids.tsv`: each medoid's cluster, row or key, and values.

use std::io::{self, Write};

use newt_formats::Labels;
use newt_formats::output::write_field;

use super::any_points::AnyPoints;

pub(super) const NAME: &str = "_medoids.tsv";

/// `names` are the coordinates' headings. `keys`, a heading and the medoids' keys, replaces `rows` if given.
pub(super) fn write(
    out: &mut dyn Write,
    names: &[String],
    rows: &[usize],
    keys: Option<(&str, &Labels)>,
    medoids: &AnyPoints,
) -> io::Result<()> {
    let text = matches!(medoids, AnyPoints::Texts(_)).then_some("text");
    let first = ["cluster", keys.map_or("row", |(name, _)| name)].into_iter();
    let headings: Vec<_> = first.chain(text).chain(names.iter().map(String::as_str)).map(cell).collect();
    out.write_all(&headings.join(&b'\t'))?;
    writeln!(out)?;
    let (mut digits, mut key_digits) = (zmij::Buffer::new(), itoa::Buffer::new());
    for (cluster, row) in rows.iter().enumerate() {
        write!(out, "{cluster}\t")?;
        match keys.map(|(_, keys)| (keys.integer(cluster), keys.get(cluster, &mut key_digits))) {
            None => write!(out, "{row}")?,
            Some((Some(number), _)) => write!(out, "{number}")?,
            Some((None, key)) => out.write_all(&cell(key))?,
        }
        match medoids {
            AnyPoints::Texts(texts) => out.write_all(&[&b"\t"[..], &cell(texts.text(cluster))].concat())?,
            AnyPoints::Vectors(vectors) => {
                for column in vectors.columns() {
                    let number = digits.format(column[cluster]);
                    write!(out, "\t{}", number.strip_suffix(".0").unwrap_or(number))?;
                }
            }
            AnyPoints::Distances(_) => {}
        }
        writeln!(out)?;
    }
    Ok(())
}

/// Quotes text as one cell, with an apostrophe in front if a spreadsheet would run the text as a formula.
fn cell(text: impl AsRef<[u8]>) -> Vec<u8> {
    let (text, mut cell) = (text.as_ref(), Vec::new());
    // Some spreadsheets drop leading blanks before they look for a formula.
    let needs_guard = String::from_utf8_lossy(text).trim_start().starts_with(['=', '+', '-', '@', '\'']);
    let guard: &[u8] = if needs_guard { b"'" } else { b"" };
    // Writing to memory cannot fail.
    _ = write_field(&mut cell, &[guard, text].concat());
    cell
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_one_cell_of_text() {
        for (text, expected) in [
            ("a-b, c", "a-b, c"),
            ("@SUM(A1)", "'@SUM(A1)"),
            (" =1", "' =1"),
            ("'tis", "''tis"),
            ("a\t=1", "\"a\t=1\""),
            ("=\"x\"", "\"'=\"\"x\"\"\""),
        ] {
            assert_eq!(cell(text), expected.as_bytes());
        }
    }
}
