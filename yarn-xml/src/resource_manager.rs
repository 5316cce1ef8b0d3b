//! Works out the addresses of the ResourceManagers from the settings.

use std::net::IpAddr;

use crate::{Error, Settings};

const PREFIX: &str = "yarn.resourcemanager";
const IDS: &str = "yarn.resourcemanager.ha.rm-ids";
const SCHEDULER_PORT: u16 = 8030;
/// The keys that may name a ResourceManager's host, in order of preference.
const HOST_KEYS: [&str; 7] = [
    "hostname",
    "address",
    "scheduler.address",
    "webapp.address",
    "webapp.https.address",
    "resource-tracker.address",
    "admin.address",
];

/// Where one ResourceManager listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceManager {
    /// The root of the REST API, such as `http://host:8088`.
    pub web_url: String,
    /// The `host:port` that ApplicationMasters call.
    pub scheduler_address: String,
}

impl ResourceManager {
    /// The host in [`web_url`](Self::web_url).
    pub fn host(&self) -> &str {
        let address = self.web_url.split_once("://").map_or(&*self.web_url, |(_, address)| address);
        address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']'])
    }
}

impl Settings {
    /// The ResourceManager or, with high availability, each of them in the configured order.
    ///
    /// An address that is missing or has a wildcard host takes the host of that daemon's other addresses.
    pub fn resource_managers(&self) -> Result<Vec<ResourceManager>, Error> {
        let suffixes = self.suffixes();
        if suffixes.is_empty() {
            return Err(self.no_resource_manager("high availability is on without ids".to_owned(), IDS));
        }
        suffixes.iter().map(|suffix| self.resource_manager(suffix)).collect()
    }

    /// The keys of the scheduler addresses that are only guessed, from another address and the default port.
    pub fn unstated_scheduler_keys(&self) -> Vec<String> {
        let by_default =
            self.get_trimmed(&format!("{PREFIX}.hostname")).map(|host| format!("{host}:{SCHEDULER_PORT}"));
        let is_stated =
            |address: &str| Some(address) != by_default.as_deref() && !is_wildcard(split(address).0);
        let keys = self.suffixes().into_iter().map(|suffix| format!("{PREFIX}.scheduler.address{suffix}"));
        keys.filter(|key| !self.get_trimmed(key).is_some_and(is_stated)).collect()
    }

    /// The suffix of each ResourceManager's keys: `.ID` with high availability, and otherwise empty.
    fn suffixes(&self) -> Vec<String> {
        match self.has_value("yarn.resourcemanager.ha.enabled", "true") {
            true => self.get_list(IDS).iter().map(|id| format!(".{id}")).collect(),
            false => vec![String::new()],
        }
    }

    fn resource_manager(&self, suffix: &str) -> Result<ResourceManager, Error> {
        let web_url = if self.web_scheme() == "https" {
            format!("https://{}", self.address("webapp.https.address", suffix, 8090)?)
        } else {
            format!("http://{}", self.address("webapp.address", suffix, 8088)?)
        };
        let scheduler_address = self.address("scheduler.address", suffix, SCHEDULER_PORT)?;
        Ok(ResourceManager { web_url, scheduler_address })
    }

    fn address(&self, service: &str, suffix: &str, default_port: u16) -> Result<String, Error> {
        let key = format!("{PREFIX}.{service}{suffix}");
        let host_key = format!("{PREFIX}.hostname{suffix}");
        let hosts = HOST_KEYS.iter().filter_map(|key| self.get_trimmed(&format!("{PREFIX}.{key}{suffix}")));
        let known_host =
            hosts.map(|address| split(address).0).find(|host| is_name(host) && !is_wildcard(host));
        let host_name = self.get_trimmed(&host_key);
        let Some(address) = self.get_trimmed(&key).or(host_name).or(known_host) else {
            return Err(self.no_resource_manager(format!("{key} is not set"), &host_key));
        };
        let (host, port) = split(address);
        let port = port.map_or(Some(default_port), |port| port.parse().ok());
        let (fault, key_to_set) = match (if is_wildcard(host) { known_host } else { Some(host) }, port) {
            (Some(host), Some(port)) if is_name(host) => return Ok(format!("{host}:{port}")),
            (None, _) => ("a wildcard address", &host_key),
            _ if host_name == Some(host) && port == Some(default_port) => ("not a host and port", &host_key),
            _ => ("not a host and port", &key),
        };
        Err(self.no_resource_manager(format!("{key} is {address}, which is {fault}"), key_to_set))
    }

    fn no_resource_manager(&self, problem: String, key: &str) -> Error {
        Error::NoResourceManager { conf_dir: self.conf_dir().to_owned(), problem, key: key.to_owned() }
    }
}

/// The host, and the port if there is one.
fn split(address: &str) -> (&str, Option<&str>) {
    match address.rsplit_once(':') {
        Some((host, port)) if !address.ends_with(']') => (host, Some(port)),
        _ => (address, None),
    }
}

fn is_name(host: &str) -> bool {
    !host.is_empty() && !host.contains(['$', '/', ' '])
}

fn is_wildcard(host: &str) -> bool {
    host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_unspecified())
}
