//! The default values and system properties that Hadoop gets from its jars and its JVM.

pub(crate) const DEFAULT_FS: &str = "fs.defaultFS";

/// The defaults that NEWT reads, or that site files commonly refer to.
pub(crate) const VALUES: &[(&str, &str)] = &[
    (DEFAULT_FS, "file:///"),
    ("dfs.user.home.dir.prefix", "/user"),
    ("hadoop.rpc.protection", "authentication"),
    ("hadoop.security.authentication", "simple"),
    ("hadoop.tmp.dir", "/tmp/hadoop-${user.name}"),
    ("yarn.http.policy", "HTTP_ONLY"),
    ("yarn.nodemanager.hostname", "0.0.0.0"),
    ("yarn.nodemanager.remote-app-log-dir", "/tmp/logs"),
    ("yarn.nodemanager.remote-app-log-dir-suffix", "logs"),
    ("yarn.resourcemanager.address", "${yarn.resourcemanager.hostname}:8032"),
    ("yarn.resourcemanager.admin.address", "${yarn.resourcemanager.hostname}:8033"),
    ("yarn.resourcemanager.am.max-attempts", "2"),
    ("yarn.resourcemanager.ha.enabled", "false"),
    ("yarn.resourcemanager.hostname", "0.0.0.0"),
    ("yarn.resourcemanager.resource-tracker.address", "${yarn.resourcemanager.hostname}:8031"),
    ("yarn.resourcemanager.scheduler.address", "${yarn.resourcemanager.hostname}:8030"),
    ("yarn.resourcemanager.webapp.address", "${yarn.resourcemanager.hostname}:8088"),
    ("yarn.resourcemanager.webapp.https.address", "${yarn.resourcemanager.hostname}:8090"),
    ("yarn.timeline-service.hostname", "0.0.0.0"),
];

/// The name under which a key is stored, which differs for a deprecated one.
pub(crate) fn current_name(key: &str) -> &str {
    if key == "fs.default.name" { DEFAULT_FS } else { key }
}

/// The Java system properties that mean something without a JVM.
pub(crate) fn system_property(name: &str) -> Option<String> {
    match name {
        "user.name" => whoami::username().ok(),
        "user.home" => Some(std::env::home_dir()?.display().to_string()),
        "java.io.tmpdir" => Some("/tmp".to_owned()),
        _ => None,
    }
}
