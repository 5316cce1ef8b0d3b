//! How `kill` reaches a coordinator, to which no client has a connection: by a file in the job directory.

use std::time::Duration;

use newt_jobdir::layout;

use crate::coordinator::Input;
use crate::driver::Driver;
use crate::error::Result;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Looks for the request for as long as the process lives.
pub(super) fn watch(driver: &Driver) -> Result<()> {
    let Some(application_id) = &driver.spec.application_id else { return Ok(()) };
    let (directory, signals) = (driver.directory.clone(), driver.signals.clone());
    let request = directory.location().join(layout::stop_request(application_id));
    std::thread::Builder::new().name("stop_request".into()).spawn(move || {
        while !matches!(directory.storage().stat(&request), Ok(Some(_))) {
            std::thread::sleep(POLL_INTERVAL);
        }
        signals.input(Input::Kill);
    })?;
    Ok(())
}
