//! Fast formatting of numbers for the generated text.

pub(super) fn push_integer(text: &mut Vec<u8>, value: u64, separator: u8) {
    text.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
    text.push(separator);
}

pub(super) fn push_float(text: &mut Vec<u8>, value: f32, separator: u8) {
    text.extend_from_slice(zmij::Buffer::new().format(value).as_bytes());
    text.push(separator);
}
