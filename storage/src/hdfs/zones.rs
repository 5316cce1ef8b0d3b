//! Whether a job's containers can get the keys of an encryption zone.

use super::cluster::Hdfs;
use super::config::{KEY_PROVIDER, ignores_name_nodes_key_provider};
use super::runtime::wait;
use crate::Location;
use crate::error::FsError;
use crate::file_system::FsResult;

impl Hdfs {
    pub fn check_usable_in_containers(&self, at: &Location) -> FsResult<()> {
        let Some(zone) = wait(self.zone(at))? else { return Ok(()) };
        let cluster = self.cluster(at)?;
        let provider = match cluster.settings.get_trimmed(KEY_PROVIDER) {
            Some(own) if ignores_name_nodes_key_provider(&cluster.settings) => own.to_owned(),
            _ => wait(cluster.name_node().server_defaults())?.key_provider,
        };
        let reason = if cluster.settings.is_secure() {
            "under Kerberos they would need tokens for the key server, which NEWT does not fetch".to_owned()
        } else if !provider.trim().starts_with("kms://") {
            format!("its keys are not on a key server: {KEY_PROVIDER} is {provider:?}, and not kms://...")
        } else {
            return Ok(());
        };
        Err(FsError::Failed(format!(
            "it lies in the encryption zone {}, and {reason}; choose a path outside the zone",
            zone.path
        )))
    }
}
