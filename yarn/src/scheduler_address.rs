//! Finds the scheduler's address for an ApplicationMaster. A client never calls the scheduler, so the
//! client's settings may lack the address.

use std::env;
use std::path::PathBuf;

use newt_yarn_xml::Settings;

use crate::{RestClient, Result};

/// The environment variable in which the client passes on the addresses that it got, between commas.
pub(crate) const VARIABLE: &str = "NEWT_SCHEDULER_ADDRESSES";

/// The addresses that the job's `settings` state. If they lack any, this returns those in [`VARIABLE`] and in
/// this node's settings, which a Java ApplicationMaster would read. The last resort is the default port.
pub(crate) fn candidates(settings: &Settings) -> Result<Vec<String>> {
    let mut found = Vec::new();
    if !settings.unstated_scheduler_keys().is_empty() {
        let in_distribution = |home| Some(PathBuf::from(env::var_os(home)?).join("etc/hadoop"));
        let conf_dir = env::var_os("HADOOP_CONF_DIR").map(PathBuf::from);
        let conf_dir =
            conf_dir.or_else(|| ["HADOOP_YARN_HOME", "HADOOP_HOME"].into_iter().find_map(in_distribution));
        let of_node = conf_dir.and_then(|directory| addresses(&Settings::load(&directory, &[]).ok()?).ok());
        let told = env::var(VARIABLE).unwrap_or_default();
        found.extend(of_node.into_iter().flatten().chain(told.split_terminator(',').map(String::from)));
    }
    found.sort();
    found.dedup();
    if found.is_empty() { addresses(settings) } else { Ok(found) }
}

fn addresses(settings: &Settings) -> Result<Vec<String>> {
    Ok(settings.resource_managers()?.into_iter().map(|manager| manager.scheduler_address).collect())
}

/// The value for [`VARIABLE`], if the client's settings lack addresses and the ResourceManager reveals them.
pub(crate) async fn ask(client: &RestClient) -> Option<String> {
    let (keys, mut completed) = (client.settings.unstated_scheduler_keys(), client.settings.clone());
    for key in &keys {
        completed.set(key, &client.setting(key).await.ok()??);
    }
    // The value ends up in a shell script.
    let is_plain = |list: &String| list.chars().all(|c| c.is_ascii_alphanumeric() || "._-:[],".contains(c));
    Some(addresses(&completed).ok()?.join(",")).filter(|list| !keys.is_empty() && is_plain(list))
}
