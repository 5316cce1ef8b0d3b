//! The handshake, control messages and a job's documents.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    use newt_net::{Secret, wire};
    use newt_protocol::{JobSpec, JournalPage, Manifest, Report, Stored, WorkerCommand};

    let _ =
        (wire::decode::<WorkerCommand>(bytes), wire::decode::<Report>(bytes), wire::read::<Report>(bytes));
    let _ = (JobSpec::from_json(bytes), Manifest::from_json(bytes), JournalPage::from_json(bytes));
    if let Some((secret, answer)) = Secret::from_bytes(&[7; 32]).zip(bytes.first_chunk()) {
        assert!(secret.admit(&[0; 32], answer).is_err());
    }
});
