//! A test's view of a running Hadoop cluster.

use std::path::PathBuf;

use newt_yarn::{ApplicationReport, RestClient};
use newt_yarn_xml::Settings;
use tokio::runtime::Runtime;

use super::wait_for;

pub struct Cluster {
    pub(super) conf_dir: PathBuf,
    pub(super) settings: Settings,
    /// Whom the jobs run as.
    pub user: String,
    rest: RestClient,
    runtime: Runtime,
}

impl Cluster {
    pub(super) fn at(conf_dir: PathBuf) -> Cluster {
        let settings = Settings::load(&conf_dir, &[]).unwrap();
        let user = whoami::username().unwrap();
        let rest = RestClient::new(&settings, &user).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Cluster { conf_dir, settings, user, rest, runtime }
    }

    /// The NameNode's log so far, which includes its audit log.
    pub fn name_node_log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.conf_dir.join("../logs/nn.log")).unwrap()).into_owned()
    }

    /// What the ResourceManager says of an application now.
    pub fn application(&self, id: &str) -> ApplicationReport {
        self.runtime.block_on(self.rest.application(id.parse().unwrap())).unwrap()
    }

    /// What the ResourceManager says of an application once that is over.
    pub fn ended_application(&self, id: &str) -> ApplicationReport {
        wait_for("the application's end", || Some(self.application(id)).filter(|now| now.state.is_over()))
    }

    /// Kills an application as `yarn application -kill` does.
    pub fn kill(&self, id: &str) {
        self.runtime.block_on(self.rest.kill(id.parse().unwrap(), "an operator has killed it")).unwrap();
    }

    /// Kills what is left of the applications with this name, and gives the ids of all of them.
    pub(super) fn kill_named(&self, name: &str) -> Vec<String> {
        let mut reports = self.runtime.block_on(self.rest.applications("NEWT")).unwrap_or_default();
        reports.retain(|report| report.name == name);
        for report in reports.iter().filter(|report| !report.state.is_over()) {
            let _ = self.runtime.block_on(self.rest.kill(report.id, "its test has ended"));
        }
        reports.iter().map(|report| report.id.to_string()).collect()
    }
}
