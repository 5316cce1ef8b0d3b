//! Arrays that all ranks write as Zarr, from any blocks.

use std::io::Write;
use std::ops::Range;

use newt::rand::rngs::Xoshiro256PlusPlus;
use newt::rand::{RngExt, SeedableRng};
use newt::testing::{Job, Outcome};
use newt::{Array, Comm, Next, Number, Output, Program, Result};
use newt_programs::{Cg, Heat, PageRank};
use newt_test_support::python_with_zarr;
use serde::{Deserialize, Serialize};

use crate::support::{Files, arguments, run, succeed};

type Ranges = Vec<Range<usize>>;
type Finish = dyn Fn(&mut Comm, &mut Output) -> Result<()> + Send + Sync;

/// A program that only finishes.
#[derive(clap::Args, Serialize, Deserialize)]
struct Finishes {
    #[arg(skip)]
    #[serde(skip)]
    finish: Option<Box<Finish>>,
}

impl Program for Finishes {
    type Fixed = ();
    type State = ();
    type Stage = ();

    fn start(&self, _: &mut Comm) -> Result<((), (), ())> {
        Ok(((), (), ()))
    }

    fn step(&self, _: (), _: &(), _: &mut (), _: &mut Comm) -> Result<Next<()>> {
        Ok(Next::Finish)
    }

    fn finish(&self, _: &(), _: &(), comm: &mut Comm, out: &mut Output) -> Result<()> {
        self.finish.as_ref().unwrap()(comm, out)
    }
}

fn job(ranks: usize, finish: impl Fn(&mut Comm, &mut Output) -> Result<()> + Send + Sync + 'static) -> Job {
    Job::new(Finishes { finish: Some(Box::new(finish)) }).ranks(ranks)
}

/// The numbers that a box's elements have in the flattened array.
fn elements(shape: &[usize], ranges: &[Range<usize>]) -> Vec<usize> {
    shape.iter().zip(ranges).fold(vec![0], |outer, (length, range)| {
        outer.iter().flat_map(|outer| range.clone().map(move |at| outer * length + at)).collect()
    })
}

/// Writes `value` of each element's number, from boxes of random sizes, some empty, on random ranks.
fn write_scattered<N: Number>(
    comm: &mut Comm,
    out: &mut Output,
    name: &str,
    shape: &[usize],
    value: fn(usize) -> N,
) -> Result<()> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(comm.seed());
    let mut boxes: Vec<Ranges> = vec![shape.iter().map(|&length| 0..length).collect()];
    for _ in 0..random.random_range(0..12) {
        let (cut, axis) = (random.random_range(0..boxes.len()), random.random_range(0..shape.len()));
        let mut upper = boxes[cut].clone();
        upper[axis].start = random.random_range(upper[axis].start..=upper[axis].end);
        boxes[cut][axis].end = upper[axis].start;
        boxes.push(upper);
    }
    boxes.retain(|_| random.random_range(0..comm.ranks()) == comm.rank());
    let values: Vec<Vec<N>> =
        boxes.iter().map(|it| elements(shape, it).into_iter().map(value).collect()).collect();
    let add = |array, (ranges, values): (&Ranges, _)| Array::block(array, ranges, values);
    out.write_array(
        comm,
        &boxes.iter().zip(values.iter().map(Vec::as_slice)).fold(Array::new(name, shape), add),
    )
}

fn stored(outcome: &Outcome) -> Files {
    let files = Files::new();
    outcome.files.iter().for_each(|(name, content)| _ = files.write(name, content));
    files
}

#[test]
fn the_files_depend_on_neither_the_blocks_nor_the_ranks() {
    let shapes: [&[usize]; 6] = [&[1], &[23], &[5, 7], &[3, 1, 4, 2, 5], &[4, 0, 2], &[3, 601, 901]];
    for shape in shapes {
        let write =
            move |comm: &mut Comm, out: &mut Output| write_scattered(comm, out, "a", shape, |at| at as u64);
        let count: usize = shape.iter().product();
        let expected = job(1, move |comm, out| {
            out.write_array(comm, &Array::new("a", shape).flat(0, &Vec::from_iter(0..count as u64)))
        });
        let expected = expected.run().unwrap();
        assert!(expected.parts.is_empty() && expected.files.contains_key("a/zarr.json"));
        for seed in 0..if count < 1000 { 12 } else { 3 } {
            let job = job([2, 4, 9][seed % 3], write).containers(1 + seed % 2).seed(seed as u64);
            assert!(job.run().unwrap().files == expected.files, "{shape:?}, seed {seed}");
        }
    }
}

#[test]
fn python_opens_arrays_of_every_type_and_shape() {
    let outcome = job(5, |comm, out| {
        macro_rules! write_types {
            ($($number:ty)*) => {$(
                write_scattered(comm, out, stringify!($number), &[4, 3, 5], |at| (at as i64 - 9) as $number)?;
            )*};
        }
        write_types!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize f32 f64);
        write_scattered(comm, out, "long", &[1_100_003], |at| at as f64)?;
        write_scattered(comm, out, "wide", &[2, 1_100_003], |at| at as u32)?;
        write_scattered(comm, out, "empty", &[3, 0], |at| at as u8)?;
        Ok(out.write_all(if comm.rank() == 0 { b"text" } else { b"" })?)
    });
    let outcome = outcome.seed(4).run().unwrap();
    assert_eq!(outcome.parts, [b"text"]);
    let script = "
group, dataset = zarr.open(sys.argv[1], mode='r'), xarray.open_zarr(sys.argv[1])
expected = {
    name: (numpy.arange(60) - 9).astype(name[0] + str(int(name[1:].replace('size', '64')) // 8)).reshape(4, 3, 5)
    for name in 'u8 u16 u32 u64 usize i8 i16 i32 i64 isize f32 f64'.split()
}
expected['long'] = numpy.arange(1100003.0)
expected['wide'] = numpy.arange(2200006, dtype='u4').reshape(2, -1)
expected['empty'] = numpy.zeros((3, 0), 'u1')
assert sorted(group) == sorted(dataset) == sorted(expected)
assert group['long'].nchunks == 3 and group['wide'].nchunks == 4
for name, array in expected.items():
    for found in group[name][...], dataset[name].values, zarr.open(sys.argv[1] + name, mode='r')[...]:
        numpy.testing.assert_array_equal(found, array, strict=True)
";
    python_with_zarr(script, &[stored(&outcome).path("").as_ref()]);
}

#[test]
fn a_rank_sends_its_share_at_most_once() {
    let (rows, columns) = (2048, 1024);
    let outcome = job(4, move |comm, out| {
        let own = comm.rank() * columns / 4..(comm.rank() + 1) * columns / 4;
        let values = vec![1.0; rows * own.len()];
        out.write_array(comm, &Array::<f64>::new("a", &[rows, columns]).block(&[0..rows, own], &values))?;
        comm.barrier()?;
        let sent = comm.all_reduce(comm.network_use().bytes, newt::max)?;
        out.result(&(sent as f64 / size_of_val(&values[..]) as f64))
    });
    let sent: f64 = outcome.containers(4).run().unwrap().result_as().unwrap();
    assert!(sent < 0.8, "{sent} of a share");
}

#[test]
fn a_wrong_array_fails_on_every_rank_and_leaves_no_file() {
    type Make = fn(usize) -> Array<'static, u8>;
    fn square() -> Array<'static, u8> {
        Array::new("a", &[4, 4])
    }
    let cases: [(Make, &str); 14] = [
        (
            |rank| square().block(&[rank..rank + 2, 0..4], &[0; 8]),
            "ranks 0 and 1 overlap at the index [1, 0]",
        ),
        (|rank| square().block(&[0..4, rank..rank + 1], &[0; 4]), "no rank's block has the index [0, 3]"),
        (|_| square().flat(2, &[0; 3]).flat(4, &[0]), "two blocks of rank 0 overlap at the index [1, 0]"),
        (|_| Array::new("a", &[1 << 30, 1 << 30]), "no rank's block has the index [0, 0]"),
        (|rank| square().block(&[0..1, rank..rank + 3], &[0; 3]), "rank 2's block [0..1, 2..5] does not fit"),
        (|_| square().block(&[0..1, 0..1, 0..1], &[0]), "does not fit the shape [4, 4]"),
        (|_| square().block(&[0..2, 0..2], &[0; 3]), "needs 4 values, not 3"),
        (|rank| square().flat(6 * rank, &[0; 6]), "rank 2's 6 values from element 12 on do not fit"),
        (
            |rank| Array::new("a", &[4, 4 + rank / 2]),
            "different arrays: rank 0 has \"a\" of u8 with the shape [4, 4]",
        ),
        (|_| Array::new("../a", &[0]), "a name starts with a letter"),
        (|_| Array::new("a", &[]), "it has 0 axes"),
        (|_| Array::new("a", &[usize::MAX, 2]), "is too large"),
        (|_| Array::new("first", &[0]), "it was written before"),
        (
            |_| Array::new("a", &[0, 3]).axes(&["y", "x"]),
            "the axis \"x\" has another length in the array \"first\"",
        ),
    ];
    for (make, expected) in cases {
        let outcome = job(3, move |comm, out| {
            out.write_array(comm, &Array::<u8>::new("first", &[0]).axes(&["x"]))?;
            let message = out.write_array(comm, &make(comm.rank())).unwrap_err().to_string();
            out.result(&comm.all_gather(&message)?)
        });
        let outcome = outcome.run().unwrap();
        let messages: Vec<String> = outcome.result_as().unwrap();
        assert!(messages.iter().all(|message| message.contains(expected)), "{messages:?} lack {expected:?}");
        assert_eq!(Vec::from_iter(outcome.files.keys()), ["first/zarr.json", "zarr.json"]);
    }
}

#[test]
fn heat_writes_the_field_and_its_snapshots_whenever_it_crashes() {
    let options = "--size 5 --steps 4 --snapshot-every 2";
    let heat = || Job::new(arguments::<Heat>(&format!("{options} --output-format zarr")).unwrap()).ranks(4);
    let (zarr, text) = (heat().run().unwrap(), succeed::<Heat>(options, 4));
    let bytes =
        |text: &[u8]| Vec::from_iter(crate::support::values(text).iter().flat_map(|it| it.to_le_bytes()));
    assert_eq!(zarr.files["temperature/c.0.0.0"], bytes(&text.parts.concat()));
    let snapshot = (0..4).flat_map(|rank| bytes(&text.files[&format!("snapshot-000002/part-0000{rank}")]));
    assert_eq!(zarr.files["snapshot-000002/c.0.0.0"], Vec::from_iter(snapshot));
    for superstep in (1..=zarr.supersteps).rev().step_by(7) {
        assert!(heat().containers(2).crash_at(superstep).run().unwrap() == zarr, "superstep {superstep}");
    }
}

#[test]
fn heat_says_that_it_cannot_start_from_zarr() {
    let files = stored(&succeed::<Heat>("--size 2 --steps 0 --output-format zarr", 1));
    let failure = run::<Heat>(&format!("--size 2 --steps 1 --initial {}", files.path("")), 2).unwrap_err();
    assert!(failure.message.contains("is a Zarr store"), "{}", failure.message);
}

#[test]
fn programs_without_an_array_do_not_offer_zarr() {
    assert!(arguments::<Cg>("--laplace 2 --output-format zarr").is_err());
    assert!(arguments::<PageRank>("--input edges --output-format zarr").is_err());
}
