//! The root's side of each step, and the outcome of a run.

use newt::rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde::{Deserialize, Serialize};

use super::{Slice, hash};
use crate::DataType;
use crate::model::{Data, Model};

/// The receiver of gathers and the sender of scatters: rank 0, or the driver of the MapReduce jobs.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Root {
    digest: u64,
}

/// The result of running a model, which must be the same on every engine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub checksum: String,
    /// The objects that the model asks to have printed.
    pub printed: Vec<String>,
}

impl Root {
    pub fn absorb(&mut self, words: &[u64]) {
        self.digest = hash(words, self.digest);
    }

    /// Generates `objects` objects to scatter or broadcast, which depend on all that the root has received.
    pub fn generate_objects(&mut self, data: &Data, objects: usize) -> Vec<u64> {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(self.digest);
        self.digest = random.next_u64();
        (0..objects * data.width()).map(|_| random.next_u64()).collect()
    }

    /// Computes the outcome from the [`Slice::final_record`] of every slice, in the order of their indices.
    pub fn conclude(self, Model { data, final_results, .. }: &Model, slices: &[Slice]) -> Outcome {
        let sums: Vec<_> =
            slices.iter().map(|it| if final_results.gather { it.checksum() } else { it.digest }).collect();
        let objects = slices.iter().flat_map(|slice| slice.words.chunks(data.width()));
        Outcome {
            checksum: format!("{:016x}", hash(&sums, self.digest)),
            printed: objects.take(final_results.print).map(|object| text_of(data, object)).collect(),
        }
    }
}

fn text_of(data: &Data, object: &[u64]) -> String {
    let object = data.objects_in(object);
    let items: Vec<_> = match data.data_type {
        DataType::Double => object.doubles().flatten().map(f64::to_string).collect(),
        DataType::Long => object.longs().flatten().map(i64::to_string).collect(),
        DataType::String => object.strings().map(|text| String::from_utf8_lossy(text).into()).collect(),
    };
    items.join(" ")
}
