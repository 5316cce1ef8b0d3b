//! What the settings say about one HDFS: its NameNodes, and how to log in to them.

use std::collections::HashMap;
use std::net::ToSocketAddrs;
use std::sync::Arc;

use hadoop_native::config::Configuration;
use hadoop_native::security::{ClientAuth, KerberosCredentials, KerberosServerPrincipal};
use newt_yarn_xml::Settings;

use crate::error::FsError;
use crate::file_system::FsResult;

const AUTHENTICATION: &str = "hadoop.security.authentication";
pub(super) const PROTECTION: &str = "hadoop.rpc.protection";
pub(super) const KEY_PROVIDER: &str = "hadoop.security.key.provider.path";
/// Keeps hadoop-native from reading HADOOP_CONF_DIR by its own, simpler rules.
pub(super) const NO_CONF_DIR: &str = "/dev/null";

/// The `host:port` of each NameNode. There is at least one.
pub(super) fn addresses(settings: &Settings, authority: &str) -> Vec<String> {
    let needs_resolving =
        settings.has_value(&format!("dfs.client.failover.resolve-needed.{authority}"), "true");
    let mut addresses = Vec::new();
    for id in settings.get_list(&format!("dfs.ha.namenodes.{authority}")) {
        let Some(address) = settings.name_node_address(&format!("{authority}.{id}")) else { continue };
        match needs_resolving.then(|| address.to_socket_addrs()) {
            Some(Ok(found)) => addresses.extend(found.filter(|it| it.is_ipv4()).map(|it| it.to_string())),
            _ => addresses.push(address),
        }
    }
    if addresses.is_empty() {
        addresses.push(settings.single_name_node(authority));
    }
    addresses
}

/// The settings, normalised for hadoop-native and hdfs-native, which neither trim values nor ignore case.
pub(super) fn values(settings: &Settings) -> HashMap<String, String> {
    let set = settings.iter().filter(|(_, value)| !value.trim().is_empty());
    let mut values: HashMap<_, _> =
        set.map(|(key, value)| (key.to_owned(), value.trim().to_owned())).collect();
    if !settings.is_secure() {
        values.remove(AUTHENTICATION);
    }
    // Without the key any protection is accepted. Hadoop ignores it under simple authentication.
    let accepts_any =
        settings.get_list(PROTECTION).iter().any(|it| it.eq_ignore_ascii_case("authentication"));
    if !settings.is_secure() || accepts_any {
        values.remove(PROTECTION);
    }
    values
}

pub(super) fn configuration(settings: &Settings) -> FsResult<Configuration> {
    Configuration::new(Some(NO_CONF_DIR.to_owned()), Some(values(settings))).map_err(FsError::failed)
}

/// The keytab to log in with, instead of a token or the user's ticket.
pub(super) fn keytab_login(settings: &Settings) -> FsResult<Option<Arc<ClientAuth>>> {
    let (principal, keytab) = settings.keytab_login().filter(|_| settings.is_secure()).unzip();
    let credentials = KerberosCredentials::new(principal.map(Into::into), keytab.map(Into::into), None);
    Ok(credentials.map_err(FsError::failed)?.map(ClientAuth::new))
}

/// Whether the keys of encryption zones come from the client's [`KEY_PROVIDER`], and not from the NameNode's.
pub(super) fn ignores_name_nodes_key_provider(settings: &Settings) -> bool {
    settings.has_value("dfs.client.ignore.namenode.default.kms.uri", "true")
}

/// Who a NameNode must prove to be. As in Hadoop, a pattern wins over the principal.
pub(super) fn server_principal(settings: &Settings) -> KerberosServerPrincipal {
    let pattern = settings.get_trimmed("dfs.namenode.kerberos.principal.pattern");
    match (pattern, settings.get_trimmed("dfs.namenode.kerberos.principal")) {
        (None, Some(principal)) => KerberosServerPrincipal::Configured(principal.to_owned()),
        _ => KerberosServerPrincipal::Pattern(pattern.unwrap_or("*").to_owned()),
    }
}
