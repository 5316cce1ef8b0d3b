//! Collects and prints the results of the checks of `doctor`.

use serde::Serialize;

use crate::error::Result;
use crate::print::print;
use crate::terminal::printable;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum CheckStatus {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize)]
pub(super) struct Finding {
    name: &'static str,
    status: CheckStatus,
    detail: String,
    remedy: Option<&'static str>,
}

/// The findings so far. Each is printed when it is added, unless all will be printed as JSON.
pub(super) struct Findings {
    pub json: bool,
    pub all: Vec<Finding>,
}

impl Findings {
    pub fn add(&mut self, name: &'static str, status: CheckStatus, detail: String, remedy: &'static str) {
        let remedy = (status != CheckStatus::Ok).then(|| crate::remedy::of(&detail).unwrap_or(remedy));
        if !self.json {
            let word = match status {
                CheckStatus::Ok => "ok",
                CheckStatus::Warning => "warning",
                CheckStatus::Failed => "FAILED",
            };
            let advice = remedy.map(|remedy| format!("{:8}remedy: {remedy}\n", "")).unwrap_or_default();
            print(&printable(&format!("{word:8}{name}: {detail}\n{advice}")));
        }
        self.all.push(Finding { name, status, detail, remedy });
    }

    /// Records a check, and returns whether it passed.
    pub fn check(&mut self, name: &'static str, outcome: Result<String>, remedy: &'static str) -> bool {
        let status = if outcome.is_ok() { CheckStatus::Ok } else { CheckStatus::Failed };
        self.add(name, status, outcome.unwrap_or_else(|error| error.to_string()), remedy);
        status == CheckStatus::Ok
    }

    pub fn none_failed(&self) -> bool {
        self.all.iter().all(|finding| finding.status != CheckStatus::Failed)
    }
}
