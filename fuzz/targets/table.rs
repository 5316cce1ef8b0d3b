//! Tables, as text and as `.npy`.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| newt_fuzz::read_with::<newt_programs::Pam>(
    "--k 1 --input",
    bytes
));
