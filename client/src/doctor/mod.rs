//! The `doctor` command, which shows the resolved Hadoop settings and reports the results of its checks.

mod checks;
mod findings;
mod hdfs;

use newt_yarn_xml::Settings;
use serde_json::json;

use self::findings::{CheckStatus, Findings};
use crate::cli::options::{GeneralOptions, YarnOptions};
use crate::cli::site_defaults;
use crate::environment;
use crate::error::Result;
use crate::print::{print, print_object, table};

/// The prefixes of the settings that decide where and how NEWT connects. None of these settings holds a
/// secret.
const SHOWN: [&str; 16] = [
    "dfs.data.transfer.protection",
    "dfs.encrypt.data.transfer",
    "dfs.ha.namenodes.",
    "dfs.namenode.rpc-address",
    "fs.defaultFS",
    "fs.viewfs.mounttable.",
    "hadoop.rpc.protection",
    "hadoop.security.authentication",
    "newt.",
    "yarn.http.policy",
    "yarn.log-aggregation-enable",
    "yarn.resourcemanager.ha.",
    "yarn.resourcemanager.hostname",
    "yarn.resourcemanager.scheduler.address",
    "yarn.resourcemanager.webapp.address",
    "yarn.resourcemanager.webapp.https.address",
];
/// NEWT's keys that are not defaults of options.
const OTHER_KEYS: [&str; 10] = [
    "newt.ca-cert",
    "newt.file-systems",
    "newt.keytab",
    "newt.node-arch",
    "newt.node-glibc",
    "newt.node-libraries",
    "newt.principal",
    "newt.token-margin",
    "newt.ui-hosts",
    "newt.user",
];

/// Runs `doctor`, and returns whether no check failed.
pub(crate) fn run(
    general: &GeneralOptions,
    is_offline: bool,
    yarn: &YarnOptions,
    invoked_as: &str,
) -> Result<bool> {
    let settings = environment::settings(general)?;
    let managers = settings.resource_managers()?;
    let shown = shown(&settings);
    if !general.json {
        let mut rows = vec![vec!["settings from".into(), settings.conf_dir().display().to_string()]];
        rows.push(vec!["default file system".into(), settings.default_fs().into()]);
        rows.extend(managers.iter().map(|it| {
            vec!["ResourceManager".into(), format!("{}, scheduler at {}", it.web_url, it.scheduler_address)]
        }));
        let settings = shown.iter().map(|row| row.map(String::from).into()).collect();
        print(&format!("{}\n{}\n", table(rows), table(settings)));
    }
    let mut findings = Findings { json: general.json, all: Vec::new() };
    for [key, _, origin] in shown.iter().filter(|[key, ..]| key.starts_with("newt.")) {
        if !site_defaults::KEYS.contains(key) && !OTHER_KEYS.contains(key) {
            let detail = format!("{key} in {origin} has no effect");
            findings.add("Settings", CheckStatus::Warning, detail, "correct its name, or remove it");
        }
    }
    if !is_offline {
        checks::run(general, &settings, yarn, invoked_as, &mut findings)?;
    }
    if general.json {
        let managers = managers
            .iter()
            .map(|it| json!({ "web_url": it.web_url, "scheduler_address": it.scheduler_address }));
        print_object(&json!({
            "ok": findings.none_failed(),
            "conf_dir": settings.conf_dir().display().to_string(),
            "default_fs": settings.default_fs(),
            "resource_managers": Vec::from_iter(managers),
            "settings": Vec::from_iter(shown.iter().map(|[key, value, origin]| json!({ "key": key, "value": value, "origin": origin }))),
            "checks": findings.all,
        }));
    }
    Ok(findings.none_failed())
}

/// The key, value and origin of each setting that `doctor` shows.
fn shown(settings: &Settings) -> Vec<[&str; 3]> {
    let relevant = settings.iter().filter(|(key, _)| SHOWN.iter().any(|start| key.starts_with(start)));
    relevant.map(|(key, value)| [key, value.trim(), settings.origin(key).unwrap_or_default()]).collect()
}
