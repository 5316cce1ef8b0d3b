//! The parts of a delegation token that hadoop-native does not expose: its text form, owner and expiry.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hadoop_native::security::user::{Credentials, SerializedFormat, Token};

pub(crate) const HDFS: &str = "HDFS_DELEGATION_TOKEN";
pub(crate) const RESOURCE_MANAGER: &str = "RM_DELEGATION_TOKEN";
pub(crate) const APP_MASTER: &str = "YARN_AM_RM_TOKEN";

/// The token as Hadoop's web servers take it: its Writable form in base64.
pub(crate) fn to_text(token: &Token) -> String {
    /// The bytes before the token: magic, format, token count and an empty alias. A secret count follows it.
    const HEAD: usize = 7;
    let mut alone = Credentials::new();
    alone.add_token("", token.clone());
    let file = alone.to_bytes(SerializedFormat::Writable);
    BASE64_URL_SAFE_NO_PAD.encode(&file[HEAD..file.len() - 1])
}

/// What the identifier of an HDFS delegation token says.
pub(crate) struct Delegation {
    /// A principal, or the name of a user for whom another has acted.
    pub owner: String,
    /// When the token ends, however often it is renewed.
    pub expiry: SystemTime,
}

impl Delegation {
    /// `None` for another kind of token, or a damaged one.
    pub fn of(token: &Token) -> Option<Delegation> {
        let input = &mut token.identifier().strip_prefix(&[0]).filter(|_| token.kind() == HDFS)?;
        let (owner, _renewer, _real_user) = (text(input)?, text(input)?, text(input)?);
        let (_issued, ends) = (number(input)?, number(input)?);
        Some(Delegation { owner: owner.into(), expiry: UNIX_EPOCH.checked_add(Duration::from_millis(ends))? })
    }
}

/// Reads a Hadoop vlong that is not negative. A first byte of `0x90 - N` announces N big-endian bytes.
fn number(input: &mut &[u8]) -> Option<u64> {
    match *input.split_off_first()? {
        small @ ..0x80 => Some(small.into()),
        first @ 0x88..0x90 => {
            let digits = input.split_off(..usize::from(0x90 - first))?;
            Some(digits.iter().fold(0, |value, digit| value << 8 | u64::from(*digit)))
        }
        _ => None,
    }
}

fn text<'a>(input: &mut &'a [u8]) -> Option<&'a str> {
    let length = number(input)?.try_into().ok()?;
    str::from_utf8(input.split_off(..length)?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_form_holds_the_four_fields_alone() {
        let text = to_text(&Token::new(vec![7; 200], b"p".into(), "k", "s"));
        let expected = [&[0x8f, 200][..], &[7; 200], b"\x01p\x01k\x01s"].concat();
        assert_eq!(BASE64_URL_SAFE_NO_PAD.decode(text).unwrap(), expected);
    }

    #[test]
    fn an_identifier_gives_its_owner_and_end_unless_it_is_cut() {
        let whole = b"\0\x05ann@R\x02rm\0\x01\x8d\x01\0\0";
        let read = |bytes: &[u8]| Delegation::of(&Token::new(bytes.into(), vec![], HDFS, ""));
        let Delegation { owner, expiry } = read(whole).unwrap();
        assert_eq!((&*owner, expiry), ("ann@R", UNIX_EPOCH + Duration::from_millis(65536)));
        assert!((0..whole.len()).all(|length| read(&whole[..length]).is_none()));
    }
}
