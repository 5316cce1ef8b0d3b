//! Replies of Hadoop's daemons, their tokens, and log archives.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| newt_yarn::fuzzing::reply(bytes));
