//! Replaces each label in a rank's share of the input by a *code*: its position among that share's distinct labels.

use std::hash::Hash;

use newt_formats::Labels;
use serde_bytes::ByteBuf;

/// A table with an entry for every number is used if it has at most this many entries for each label.
const MAX_TABLE_ENTRIES_PER_LABEL: u64 = 2;

/// A share's distinct labels, in ascending order.
pub enum Keys {
    Unsigned(Vec<u64>),
    Signed(Vec<i64>),
    Texts(Vec<ByteBuf>),
}

impl Keys {
    pub fn len(&self) -> usize {
        match self {
            Keys::Unsigned(keys) => keys.len(),
            Keys::Signed(keys) => keys.len(),
            Keys::Texts(keys) => keys.len(),
        }
    }
}

type HashMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;
type Codes = [Vec<u32>; 3];

/// The flags say what holds for the labels of all ranks.
pub fn encode(columns: [&Labels; 3], are_unsigned: bool, are_integers: bool) -> (Keys, Codes) {
    if are_unsigned {
        let columns = columns.map(|labels| labels.as_numbers().unwrap_or_default());
        let (keys, codes) =
            by_table(columns).unwrap_or_else(|| by_hash(columns.map(|it| it.iter().copied())));
        return (Keys::Unsigned(keys), codes);
    }
    if are_integers {
        let (keys, codes) =
            by_hash(columns.map(|labels| (0..labels.len()).filter_map(|at| labels.integer(at))));
        return (Keys::Signed(keys), codes);
    }
    let (mut seen, mut digits) = (HashMap::<Vec<u8>, u32>::default(), itoa::Buffer::new());
    let codes = columns.map(|labels| {
        Vec::from_iter((0..labels.len()).map(|at| {
            let (name, next) = (labels.get(at, &mut digits), seen.len() as u32);
            seen.get(name).copied().unwrap_or_else(|| *seen.entry(name.to_vec()).or_insert(next))
        }))
    });
    let (keys, codes) = sorted(seen, codes);
    (Keys::Texts(keys.into_iter().map(ByteBuf::from).collect()), codes)
}

/// Most graphs number their vertices with few gaps, and then need neither hashing nor sorting.
fn by_table(columns: [&[u64]; 3]) -> Option<(Vec<u64>, Codes)> {
    let all = || columns.iter().flat_map(|column| column.iter());
    let (least, most) = all().fold((u64::MAX, 0), |(least, most), &it| (least.min(it), most.max(it)));
    let count: usize = columns.iter().map(|column| column.len()).sum();
    let span = most.checked_sub(least).filter(|&span| span < MAX_TABLE_ENTRIES_PER_LABEL * count as u64)?;
    let (mut table, mut keys) = (vec![0u32; span as usize + 1], Vec::new());
    all().for_each(|number| table[(number - least) as usize] = 1);
    for (offset, entry) in table.iter_mut().enumerate().filter(|(_, entry)| **entry == 1) {
        *entry = keys.len() as u32;
        keys.push(least + offset as u64);
    }
    Some((keys, columns.map(|column| column.iter().map(|number| table[(number - least) as usize]).collect())))
}

fn by_hash<K: Hash + Ord>(columns: [impl Iterator<Item = K>; 3]) -> (Vec<K>, Codes) {
    let mut seen = HashMap::default();
    let codes = columns.map(|column| {
        Vec::from_iter(column.map(|key| {
            let next = seen.len() as u32;
            *seen.entry(key).or_insert(next)
        }))
    });
    sorted(seen, codes)
}

/// Renumbers codes that follow the order of first appearance.
fn sorted<K: Ord>(seen: HashMap<K, u32>, mut codes: Codes) -> (Vec<K>, Codes) {
    let mut entries = Vec::from_iter(seen);
    entries.sort_unstable();
    let mut positions = vec![0; entries.len()];
    (0..).zip(&entries).for_each(|(position, (_, code))| positions[*code as usize] = position);
    codes.iter_mut().flatten().for_each(|code| *code = positions[*code as usize]);
    (entries.into_iter().map(|(key, _)| key).collect(), codes)
}
