//! Tests of both model formats, and of the messages for mistakes in them.

use super::*;

const FLAT: &str = "DATA_SLICES=4\nDATA_OBJECTS=1000\nCOMPUTATION_KERNEL=DoubleDot\nGATHER=2\n";
const PHASED: &str = "data_objects = 1000\n[[phase]]\nsteps = [\n{ pattern = 'gather' },\n";

fn read(text: &str) -> Result<Model, String> {
    Source::new("m", text).model(&[], 1.0).map_err(|error| error.to_string())
}

#[test]
fn a_file_as_people_save_it_gives_the_clean_model() {
    let clean = read(FLAT).unwrap();
    for text in [
        format!("\u{feff}{}", FLAT.replace('\n', "\r\n")),
        FLAT.replace('\n', "\r"),
        FLAT.to_lowercase().replace('=', " : "),
        FLAT.replace('\n', "  # why\n\n! more\n"),
        FLAT.replace("1000", "1e3").replace("DoubleDot", "\"DoubleDotKernel\""),
        FLAT.replace("1000", "10^3"),
        "DATA_SLICES = 4\ndata_objects = 1_000\n[[phase]]\n[[phase.steps]]\nkernel = 'doubledot'\n\
         [[phase.steps]]\npattern = 'Gather'\ntimes = 2"
            .into(),
    ] {
        assert_eq!(read(&text).as_ref(), Ok(&clean), "{text:?}");
    }
}

#[test]
fn a_mistake_is_named_with_its_line_and_the_nearest_valid_word() {
    let flat = [
        ("SCATER=1", "the nearest valid one is SCATTER"),
        ("ITERATIONS=3", "the nearest valid one is NUMBER_OF_ITERATIONS"),
        ("DATA_TYPE=Dubble", "the nearest is Double"),
        ("gather=1", "given before, at m, line 4"),
        ("My model", "expected KEY=value"),
        ("NUMBER_OF_ITERATIONS=-1", "a whole number from 0"),
        ("NUMBER_OF_ITERATIONS=32.000", "without separators"),
        ("ITERATION_SLEEP_TIME=NaN", "a number from 0"),
        ("ALL_TO_ALL_DATA_RATE=101", "from 0 to 100"),
        ("GATHER_DATA_ELEMENTS=1,000", "without commas"),
        ("GATHER_DATA_ELEMENTS=1,2,3", "has 3 numbers, but GATHER is 2"),
        ("TO_NEIGHBORS_NR=4\nTO_NEIGHBORS=1", "from 0 to 3"),
        ("COMPUTATION_KERNEL_POWER=2", "only a BlockKernel has a power"),
    ];
    let phased = [
        ("{ pattern = 'al-reduce' }]", "the nearest is all-reduce"),
        ("{ pattern = 'gather', element = 3 }]", "the nearest valid one is elements"),
        ("{ pattern = 'gather', rate = 3 }]", "no key \"rate\""),
        ("{ pattern = 'grid', dimensions = 4 }]", "from 1 to 3"),
        ("{ pattern = 'message', to = 32 }]", "from 0 to 31"),
        ("{ kernel = 'StringDistance' }]", "does not work on a DATA_TYPE of Double"),
        ("{ elements = 3 }]", "needs the key kernel or the key pattern"),
        ("{ pattern = gather }]", "quoted"),
    ];
    for (start, (line, expected)) in
        flat.map(|it| (FLAT, it)).into_iter().chain(phased.map(|it| (PHASED, it)))
    {
        let error = read(&format!("{start}{line}")).unwrap_err();
        assert!(error.starts_with("m, line 5: ") && error.contains(expected), "{line}: {error}");
    }
    assert_eq!(read("").unwrap_err(), "m: DATA_OBJECTS is missing");
    assert!(read("DATA_OBJECTS=1e15").unwrap_err().contains("raise DATA_SLICES"));
}

#[test]
fn options_override_keys_and_scale_the_objects() {
    let set = ["data_objects=50".into(), "ITERATION_SLEEP_TIME=0".into()];
    for preset in ["cg", "clara-phases"].map(|name| Source::open(name).unwrap()) {
        let model = preset.model(&set, 0.5).unwrap();
        assert!(model.data.objects == 25 && model.phases.iter().all(|phase| phase.sleep.is_zero()));
        let error = preset.model(&["DATA_OBJECT=1".into()], 1.0).unwrap_err();
        assert!(error.is_bad_usage() && error.message.ends_with("is DATA_OBJECTS"), "{error}");
    }
    let idle = ["COMPUTATION_KERNEL=none".into()];
    assert_eq!(Source::new("m", FLAT).model(&idle, 1.0).ok(), read(&FLAT.replace("COMP", "#")).ok());
    let error = Source::open("clara-phases").unwrap().model(&idle, 1.0).unwrap_err();
    assert!(error.message.contains("only be changed in its file"), "{error}");
}
