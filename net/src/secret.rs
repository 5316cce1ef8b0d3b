//! The job's secret, and how both ends of a connection prove that they know it without sending it.
//!
//! The listener sends a [`Challenge`], the connecting end an [`Answer`], and the listener a [`Proof`]. All have a
//! fixed size, so nothing from an unauthenticated peer is parsed, and such a peer gets only random bytes.

use std::fmt;
use std::io::{self, Read, Write};

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

/// The listener's random bytes.
pub type Challenge = [u8; 32];
/// The connecting end's random bytes, followed by its proof.
pub type Answer = [u8; 64];
/// An HMAC that shows that its sender knows the secret.
pub type Proof = [u8; 32];

const CALLER: &[u8] = b"newt 1 caller";
const LISTENER: &[u8] = b"newt 1 listener";

/// The random key that a job's processes share.
#[derive(Clone, Serialize, Deserialize)]
pub struct Secret([u8; 32]);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

impl Secret {
    /// The secret's name among YARN credentials.
    pub const ALIAS: &str = "newt.secret";

    /// Makes a new secret.
    pub fn generate() -> io::Result<Secret> {
        Self::challenge().map(Secret)
    }

    /// The secret that [`Secret::as_bytes`] gave.
    pub fn from_bytes(bytes: &[u8]) -> Option<Secret> {
        bytes.try_into().ok().map(Secret)
    }

    /// The key itself.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Makes the bytes that a listener sends first.
    pub fn challenge() -> io::Result<Challenge> {
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(io::Error::other)?;
        Ok(random)
    }

    /// Checks the connecting end's answer, and gives the listener's own proof.
    pub fn admit(&self, challenge: &Challenge, answer: &Answer) -> io::Result<Proof> {
        let (nonce, proof) = answer.split_at(32);
        self.mac(CALLER, challenge, nonce).verify_slice(proof).map_err(|_| wrong_secret())?;
        Ok(self.mac(LISTENER, challenge, nonce).finalize().into_bytes().into())
    }

    /// Makes the listener's side of the handshake on a blocking stream.
    pub fn accept(&self, mut stream: impl Read + Write) -> io::Result<()> {
        let challenge = Self::challenge()?;
        stream.write_all(&challenge)?;
        let mut answer = [0; 64];
        stream.read_exact(&mut answer)?;
        stream.write_all(&self.admit(&challenge, &answer)?)
    }

    /// Makes the connecting side of the handshake on a blocking stream.
    pub fn call(&self, mut stream: impl Read + Write) -> io::Result<()> {
        let mut challenge = [0; 32];
        stream.read_exact(&mut challenge)?;
        let nonce = Self::challenge()?;
        let proof = self.mac(CALLER, &challenge, &nonce).finalize().into_bytes();
        stream.write_all(&[&nonce[..], &proof[..]].concat())?;
        let mut theirs = [0; 32];
        stream.read_exact(&mut theirs)?;
        self.mac(LISTENER, &challenge, &nonce).verify_slice(&theirs).map_err(|_| wrong_secret())
    }

    pub(crate) fn tls_seed(&self) -> [u8; 32] {
        self.mac(b"newt 1 tls", &[], &[]).finalize().into_bytes().into()
    }

    fn mac(&self, role: &[u8], challenge: &[u8], nonce: &[u8]) -> Hmac<Sha256> {
        let mac = Hmac::<Sha256>::new_from_slice(&self.0).expect("HMAC takes a key of any length");
        mac.chain_update(role).chain_update(challenge).chain_update(nonce)
    }
}

fn wrong_secret() -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, "the other end does not know the job's secret")
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;

    fn shake(listener: Secret, caller: &Secret) -> (bool, bool) {
        let (near, far) = UnixStream::pair().unwrap();
        let accepted = std::thread::spawn(move || listener.accept(far).is_ok());
        let called = caller.call(near).is_ok();
        (accepted.join().unwrap(), called)
    }

    #[test]
    fn only_holders_of_the_same_secret_connect() {
        let secret = Secret::generate().unwrap();
        assert_eq!(shake(secret.clone(), &secret), (true, true));
        assert_eq!(shake(Secret::generate().unwrap(), &secret), (false, false));
    }

    #[test]
    fn a_recorded_answer_fits_no_other_challenge() {
        let secret = Secret::generate().unwrap();
        let proof = secret.mac(CALLER, &[1; 32], &[2; 32]).finalize().into_bytes();
        let answer: Answer = [&[2; 32], &proof[..]].concat().try_into().unwrap();
        assert!(secret.admit(&[1; 32], &answer).is_ok());
        assert!(secret.admit(&[3; 32], &answer).is_err());
    }
}
