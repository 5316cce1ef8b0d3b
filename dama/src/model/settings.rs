//! Reads the keys that both model formats share: those of the data, a phase, a kernel and the final results.

use std::time::Duration;

use bytesize::ByteSize;

use super::fields::{Fields, Parsed, same_name};
use super::values::{flag, integer, number, one_of};
use super::{Data, FinalResults, Local, Phase, Step};
use crate::{DataType, kernels};

pub(super) const MODEL_KEYS: &[&str] = &[
    "DATA_SLICES",
    "DATA_OBJECTS",
    "DATA_TYPE",
    "DATA_OBJECT_SIZE",
    "DATA_GENERATED_LOCALLY",
    "GATHER_FINAL_RESULTS",
    "STORE_FINAL_RESULTS",
    "PRINT_FINAL_RESULTS",
    "PRINT_FINAL_COUNT",
];
pub(super) const PHASE_KEYS: &[&str] =
    &["NUMBER_OF_ITERATIONS", "ITERATION_SLEEP_TIME", "STORE_INTERMEDIATE_DATA"];

const MAX_SLICES: usize = 4096;
/// A slice or a message has to fit in a Java array.
const MAX_BUFFER_BYTES: usize = 1 << 30;
/// Counts are parsed as `f64`, which represents every integer up to this value exactly.
const MAX_COUNT: usize = 1 << 53;
const MAX_STEPS: usize = 10_000;

pub(super) fn data(fields: &Fields, scale: f64) -> Parsed<Data> {
    let types = [("Double", DataType::Double), ("Long", DataType::Long), ("String", DataType::String)];
    let objects = fields.get("DATA_OBJECTS", integer(1..=MAX_COUNT))?;
    let objects = objects.ok_or_else(|| fields.error("DATA_OBJECTS", "DATA_OBJECTS is missing"))?;
    let data = Data {
        slices: fields.get("DATA_SLICES", integer(1..=MAX_SLICES))?.unwrap_or(32),
        objects: ((objects as f64 * scale).round() as usize).max(1),
        data_type: fields.get("DATA_TYPE", one_of(&types))?.unwrap_or(DataType::Double),
        object_size: fields.get("DATA_OBJECT_SIZE", integer(1..=1 << 20))?.unwrap_or(1),
        generated_locally: fields.get("DATA_GENERATED_LOCALLY", flag)?.unwrap_or(true),
    };
    if data.objects.div_ceil(data.slices) > max_elements(&data) {
        let (objects, slices, max) = (data.objects, data.slices, ByteSize(MAX_BUFFER_BYTES as u64));
        let message =
            format!("{objects} objects in {slices} slices are over {max} per slice; raise DATA_SLICES");
        return Err(fields.error("DATA_OBJECTS", message));
    }
    Ok(data)
}

/// The largest number of objects in one message.
pub(super) fn max_elements(data: &Data) -> usize {
    MAX_BUFFER_BYTES / 8 / data.width()
}

/// The largest number of neighbours on a ring. A ring of one or two slices still has a left and a right side.
pub(super) fn max_neighbours(data: &Data) -> usize {
    (data.slices - 1).max(2)
}

pub(super) fn final_results(fields: &Fields) -> Parsed<FinalResults> {
    let count = fields.get("PRINT_FINAL_COUNT", integer(0..=10_000))?.unwrap_or(1);
    let is_set = |key| Ok(fields.get(key, flag)?.unwrap_or(false));
    Ok(FinalResults {
        gather: is_set("GATHER_FINAL_RESULTS")?,
        store: is_set("STORE_FINAL_RESULTS")?,
        print: if is_set("PRINT_FINAL_RESULTS")? { count } else { 0 },
    })
}

pub(super) fn check_steps(phase: &Fields, steps: &[Step]) -> Parsed<()> {
    match steps.len() {
        ..=MAX_STEPS => Ok(()),
        _ => Err(phase.error("steps", format!("an iteration may have {MAX_STEPS} steps"))),
    }
}

pub(super) fn phase(fields: &Fields, mut steps: Vec<Step>) -> Parsed<Phase> {
    if fields.get("STORE_INTERMEDIATE_DATA", flag)?.unwrap_or(false) {
        steps.push(Step::Local(Local::Store));
    }
    let milliseconds = fields.get("ITERATION_SLEEP_TIME", number(0.0..=3_600_000.0))?.unwrap_or(0.0);
    Ok(Phase {
        iterations: fields.get("NUMBER_OF_ITERATIONS", integer(0..=1_000_000_000))?.unwrap_or(1) as u64,
        steps,
        sleep: Duration::from_secs_f64(milliseconds / 1e3),
    })
}

/// Reads a kernel step, if there is one. `keys` are the keys of its name, type, base and power.
pub(super) fn kernel(fields: &Fields, keys: [&str; 4], data: &Data) -> Parsed<Option<Step>> {
    let [name_key, type_key, base_key, power_key] = keys;
    let known: Vec<_> =
        kernels::all().into_iter().map(|(name, kernel)| (name.clone(), (name, kernel))).collect();
    let named = fields.get(name_key, |name| {
        if same_name(name, "None") {
            return Ok(None);
        }
        // Models for the original DAMA name Java classes, such as `DoubleDotKernel`.
        one_of(&known)(name).or_else(|_| one_of(&known)(name.trim_end_matches("Kernel"))).map(Some)
    })?;
    let given_type = fields.get(type_key, one_of(&[("Kernel", false), ("BlockKernel", true)]))?;
    let is_block = given_type.unwrap_or(false);
    let base = fields.get(base_key, integer(0..=MAX_COUNT))?;
    let power = fields.get(power_key, number(0.0..=4.0))?;
    let is_named = named.is_some();
    let Some((kernel, implementation)) = named.flatten() else {
        if !is_named && (base.unwrap_or(0) > 0 || is_block) {
            let key = if is_block { type_key } else { base_key };
            return Err(fields.error(key, format!("{name_key} is missing")));
        }
        return Ok(None);
    };
    if !implementation.accepts(data.data_type) {
        let message = format!("{kernel} does not work on a DATA_TYPE of {:?}", data.data_type);
        return Err(fields.error(name_key, message));
    }
    if given_type.is_none() && power.is_some_and(|power| power > 1.0) {
        let message = format!("only a BlockKernel has a power; add {type_key}, or leave out {power_key}");
        return Err(fields.error(power_key, message));
    }
    let (base, power) =
        (base.unwrap_or(usize::from(!is_block)) as u64, is_block.then(|| power.unwrap_or(1.0)));
    Ok(Some(Step::Local(Local::Compute { kernel, base, power })))
}
