//! `heat`'s Zarr output as users get it: on disk, on HDFS and downloaded, and after containers were killed.

use std::collections::BTreeMap;

use newt_storage::Location;
use newt_test_support::python_with_zarr;

use crate::harness::{Load, Sandbox};

/// The field has two chunks, and the ranks' shares end within planes.
const HEAT: &str =
    "heat --size 83 --steps 2 --snapshot-every 1 --ranks 3 --containers 2 --output-format zarr";

/// All files of an output but its summary.
fn files(sandbox: &Sandbox, output: &Location) -> BTreeMap<String, Vec<u8>> {
    let (mut files, mut entries) = (BTreeMap::new(), sandbox.storage().list(output).unwrap());
    while let Some(entry) = entries.pop() {
        if entry.is_dir {
            entries.extend(sandbox.storage().list(&entry.location).unwrap());
        } else if entry.location.name() != newt_jobdir::layout::OUTPUT_SUMMARY {
            let name = &entry.location.path()[output.path().len()..];
            files.insert(name.into(), sandbox.storage().read(&entry.location).unwrap());
        }
    }
    files
}

#[test]
fn zarr_and_xarray_open_the_field_which_kills_do_not_change() {
    let sandbox = Sandbox::local(Load::Light);
    sandbox.run(HEAT).words("--output field").exits(0);
    let killed = sandbox.run(HEAT).words("--output killed --chaos 1").exits(0);
    assert!(killed.summary().recoveries >= Some(2), "{killed}");
    assert!(files(&sandbox, &sandbox.file("killed")) == files(&sandbox, &sandbox.file("field")));
    sandbox.run("heat --size 83 --steps 2 --ranks 3 --output text").exits(0);
    let script = "
from pathlib import Path
field, text = sys.argv[1], ''.join(part.read_text() for part in sorted(Path(sys.argv[2]).glob('part-*')))
expected = numpy.array(text.split(), float).reshape(83, 83, 83)
assert (zarr.open(field, mode='r')['temperature'][...] == expected).all()
dataset = xarray.open_zarr(field)
assert sorted(dataset) == ['snapshot-000001', 'snapshot-000002', 'temperature']
assert dataset.temperature.dims == ('z', 'y', 'x') and dataset.temperature.equals(dataset['snapshot-000002'])
assert dataset.temperature.sel(z=0.5, y=0.25, x=1 / 84) == expected[41, 20, 0]
";
    python_with_zarr(script, &[&sandbox.path().join("field"), &sandbox.path().join("text")]);
}

#[test]
fn the_store_is_the_same_on_hdfs_and_when_downloaded() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    sandbox.run(HEAT).words("--output local").exits(0);
    let expected = files(&sandbox, &sandbox.file("local"));
    sandbox.run(HEAT).option("output", sandbox.hdfs("field")).exits(0);
    assert!(files(&sandbox, &sandbox.hdfs("field")) == expected);
    sandbox.submit(HEAT).option("output", format!("file://{}", sandbox.file("downloaded"))).exits(0);
    assert!(files(&sandbox, &sandbox.file("downloaded")) == expected);
}
