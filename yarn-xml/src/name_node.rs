//! Works out what the authority of an `hdfs://` URL stands for: a name service, or one NameNode's address.

use crate::Settings;

const DEFAULT_PORT: u16 = 8020;

impl Settings {
    /// Whether `authority` is the logical name of an HDFS with high availability.
    pub fn is_name_service(&self, authority: &str) -> bool {
        self.get_trimmed(&format!("dfs.ha.namenodes.{authority}")).is_some()
    }

    /// The authority without the default port, which Hadoop allows after a name service and ignores.
    pub fn without_ignored_port<'a>(&self, authority: &'a str) -> &'a str {
        match authority.rsplit_once(':') {
            Some((name, port)) if port.parse() == Ok(DEFAULT_PORT) && self.is_name_service(name) => name,
            _ => authority,
        }
    }

    /// The `host:port` that is set for a NameNode, whose `id` is `SERVICE.NAME` with high availability.
    pub fn name_node_address(&self, id: &str) -> Option<String> {
        self.get_trimmed(&format!("dfs.namenode.rpc-address.{id}")).map(with_port)
    }

    /// The `host:port` of the NameNode of an HDFS without high availability.
    pub fn single_name_node(&self, authority: &str) -> String {
        self.name_node_address(authority).unwrap_or_else(|| with_port(authority))
    }
}

fn with_port(address: &str) -> String {
    let has_port = address.contains(':') && !address.ends_with(']');
    if has_port { address.to_owned() } else { format!("{address}:{DEFAULT_PORT}") }
}
