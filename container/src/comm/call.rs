//! The description of a collective call: hashed so that ranks can compare it, and printed when they differ.

use std::any::type_name;
use std::fmt;

use crate::Tag;
use crate::codec::plain_name;

/// Which ranks a call waits for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum WaitsFor {
    /// No rank returns before all have made the call.
    #[default]
    All,
    /// A collective that some ranks may leave before others have entered it.
    Few,
    /// A neighbour exchange.
    Neighbours,
    /// A receive, with its tag unless it takes any.
    Message(Option<Tag>),
}

/// A collective with the arguments that must agree on all ranks.
#[derive(Clone, Copy, Default)]
pub(super) struct Call<'a> {
    pub name: &'static str,
    pub item: &'static str,
    pub op: &'static str,
    pub root: Option<usize>,
    pub length: Option<usize>,
    /// At the end of a stage, the next stage: encoded for the hash, and as `Debug` for messages.
    pub next: Option<(&'a [u8], &'a (dyn fmt::Debug + Sync))>,
    pub waits: WaitsFor,
}

impl Call<'_> {
    #[inline]
    pub fn named(name: &'static str) -> Self {
        Call { name, ..Call::default() }
    }

    #[inline]
    pub fn of<T: ?Sized>(name: &'static str) -> Self {
        Call { item: type_name::<T>(), ..Call::named(name) }
    }

    #[inline]
    pub fn rooted(self, root: usize) -> Self {
        Call { root: Some(root), ..self }
    }

    #[inline]
    pub fn waiting(self, waits: WaitsFor) -> Self {
        Call { waits, ..self }
    }

    #[inline]
    pub fn on(self, length: usize) -> Self {
        Call { length: Some(length), ..self }
    }

    /// Records the reduction. Different closures may compute the same, so only named functions are compared.
    #[inline]
    pub fn with_op<F>(self, _: &F) -> Self {
        Call { op: Some(type_name::<F>()).filter(|name| !name.ends_with('}')).unwrap_or("a closure"), ..self }
    }

    /// A hash that is equal on two ranks if they make the same call at the same point in their group's sequence.
    #[inline(always)]
    pub fn signature(&self, sequence: u64) -> u64 {
        let next = self.next.map_or(&[][..], |(encoded, _)| encoded);
        let mut hash = 0;
        for bytes in [self.name.as_bytes(), self.item.as_bytes(), self.op.as_bytes(), next] {
            hash = mix_bytes(hash, bytes);
        }
        let [root, length] = [self.root, self.length].map(|number| number.unwrap_or(usize::MAX) as u64);
        mix(mix(mix(hash, root), length), sequence)
    }
}

/// The name that a program in another language has for its current call. Ranks compare it too.
#[derive(Default)]
pub(super) struct Alias {
    name: String,
    /// Zero without a name, so that it leaves a signature as it is.
    pub hash: u64,
}

impl Alias {
    #[inline]
    pub fn set(&mut self, words: &[&str]) {
        self.name.clear();
        words.iter().for_each(|word| self.name.push_str(word));
        self.hash = mix_bytes(0, self.name.as_bytes()) * u64::from(!self.name.is_empty());
    }

    /// Describes `call` under this name.
    pub fn describe(&self, call: &Call) -> String {
        if self.name.is_empty() {
            return call.to_string();
        }
        let unit = if call.item == type_name::<u8>() { "bytes" } else { "elements" };
        let length = call.length.map(|length| format!(" on {length} {unit}")).unwrap_or_default();
        let root = call.root.map(|root| format!(" with root {root}")).unwrap_or_default();
        format!("{}{length}{root}", self.name)
    }
}

#[inline(always)]
fn mix_bytes(hash: u64, bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let hash = words.iter().fold(hash, |hash, word| mix(hash, u64::from_le_bytes(*word)));
    mix(hash, rest.iter().fold(1, |word, &byte| word << 8 | u64::from(byte)))
}

#[inline]
pub(super) fn mix(hash: u64, word: u64) -> u64 {
    let product = (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ product >> 32
}

impl fmt::Display for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((_, next)) = self.next {
            return write!(f, "ended the stage with {next:?}");
        }
        write!(f, "called {}", self.name)?;
        match (self.length, self.item) {
            (_, "") => {}
            (Some(length), item) => write!(f, " on {length} of {}", plain_name(item))?,
            (None, item) => write!(f, " on {}", plain_name(item))?,
        }
        if !self.op.is_empty() {
            write!(f, " with {}", plain_name(self.op))?;
        }
        self.root.map_or(Ok(()), |root| write!(f, " with root {root}"))
    }
}
