//! `doctor`: the settings as they were resolved, and the findings of the checks.

mod checks;
mod hdfs;

use newt_yarn_xml::Settings;
use serde::Serialize;
use serde_json::json;

use crate::cli::options::{General, YarnOptions};
use crate::cli::site_defaults;
use crate::environment;
use crate::error::Result;
use crate::print::{print, print_object, table};
use crate::terminal::printable;

/// The beginnings of the keys that decide where and how NEWT connects. None of them holds a secret.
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
const OTHER_KEYS: [&str; 9] = [
    "newt.ca-cert",
    "newt.file-systems",
    "newt.keytab",
    "newt.node-arch",
    "newt.node-glibc",
    "newt.principal",
    "newt.token-margin",
    "newt.ui-hosts",
    "newt.user",
];

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Finding {
    name: &'static str,
    status: Verdict,
    detail: String,
    remedy: Option<&'static str>,
}

/// Prints each finding as it comes, unless all are to be printed as JSON.
struct Findings {
    json: bool,
    all: Vec<Finding>,
}

impl Findings {
    fn add(&mut self, name: &'static str, status: Verdict, detail: String, remedy: &'static str) {
        let remedy = (status != Verdict::Ok).then(|| crate::remedy::of(&detail).unwrap_or(remedy));
        if !self.json {
            let word = match status {
                Verdict::Ok => "ok",
                Verdict::Warning => "warning",
                Verdict::Failed => "FAILED",
            };
            let advice = remedy.map(|remedy| format!("{:8}remedy: {remedy}\n", "")).unwrap_or_default();
            print(&printable(&format!("{word:8}{name}: {detail}\n{advice}")));
        }
        self.all.push(Finding { name, status, detail, remedy });
    }

    /// Records a check, and says whether it passed.
    fn check(&mut self, name: &'static str, outcome: Result<String>, remedy: &'static str) -> bool {
        let status = if outcome.is_ok() { Verdict::Ok } else { Verdict::Failed };
        self.add(name, status, outcome.unwrap_or_else(|error| error.to_string()), remedy);
        status == Verdict::Ok
    }

    fn are_good(&self) -> bool {
        self.all.iter().all(|finding| finding.status != Verdict::Failed)
    }
}

/// Says whether no check failed.
pub(crate) fn examine(
    general: &General,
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
        print(&format!(
            "{}\n{}\n",
            table(rows),
            table(shown.iter().map(|row| row.map(String::from).into()).collect())
        ));
    }
    let mut findings = Findings { json: general.json, all: Vec::new() };
    for [key, _, origin] in shown.iter().filter(|[key, ..]| key.starts_with("newt.")) {
        if !site_defaults::KEYS.contains(key) && !OTHER_KEYS.contains(key) {
            findings.add(
                "Settings",
                Verdict::Warning,
                format!("{key} in {origin} has no effect"),
                "correct its name, or remove it",
            );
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
            "ok": findings.are_good(),
            "conf_dir": settings.conf_dir().display().to_string(),
            "default_fs": settings.default_fs(),
            "resource_managers": Vec::from_iter(managers),
            "settings": Vec::from_iter(shown.iter().map(|[key, value, origin]| json!({ "key": key, "value": value, "origin": origin }))),
            "checks": findings.all,
        }));
    }
    Ok(findings.are_good())
}

/// Keys, values and origins.
fn shown(settings: &Settings) -> Vec<[&str; 3]> {
    let relevant = settings.iter().filter(|(key, _)| SHOWN.iter().any(|start| key.starts_with(start)));
    relevant.map(|(key, value)| [key, value.trim(), settings.origin(key).unwrap_or_default()]).collect()
}
