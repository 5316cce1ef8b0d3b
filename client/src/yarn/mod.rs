//! The client's side of jobs on YARN. It talks only to Hadoop's daemons, and never directly to a job's
//! processes.

mod executable;
mod follow;
mod kill;
mod locality;
mod logs;
mod submit;
mod tokens;
mod waiting;

use std::time::{Duration, UNIX_EPOCH};

use newt_jobdir::JobDir;
use newt_protocol::{LoggedEvent, Status, Summary};
use newt_storage::{Location, Storage};
use newt_yarn::{ApplicationId, ApplicationReport, ApplicationState, FinalStatus, RestClient};
use newt_yarn_xml::Settings;
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;

use crate::cli::options::GeneralOptions;
use crate::environment::Environment;
use crate::error::{ClientError, Result};
use crate::terminal::Terminal;

const APPLICATION_TYPE: &str = "NEWT";
/// The subdirectories of [`base_dir`] for uploaded executables, and for [`link`] files.
pub(crate) const EXECUTABLES: &str = "executables";
pub(crate) const LINKS: &str = "links";

/// One line of `list`.
#[derive(Clone, Serialize)]
pub(crate) struct ListedJob {
    pub application_id: String,
    pub status: Status,
    pub progress: f32,
    pub started: String,
    pub user: String,
    pub queue: String,
    pub name: String,
}

/// The part of the status page's JSON that the job directory also stores.
#[derive(Deserialize)]
struct LiveStatus {
    #[serde(flatten)]
    summary: Summary,
    /// Only the most recent events.
    events: Vec<LoggedEvent>,
}

/// A connection to the user's cluster, with blocking methods.
pub(crate) struct Cluster {
    environment: Environment,
    settings: Settings,
    rest: RestClient,
    runtime: Runtime,
}

impl Cluster {
    pub fn connect(general: &GeneralOptions) -> Result<Cluster> {
        Cluster::new(Environment::with_cluster(general)?)
    }

    pub fn new(environment: Environment) -> Result<Cluster> {
        let settings = environment.settings.clone().unwrap_or_default();
        let rest = RestClient::with_login(&settings, environment.login.clone())?;
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        Ok(Cluster { environment, settings, rest, runtime })
    }

    pub fn list(&self) -> Result<Vec<ListedJob>> {
        let mut reports = self.runtime.block_on(self.rest.applications(APPLICATION_TYPE))?;
        reports.sort_by_key(|report| std::cmp::Reverse((report.started_ms, report.id)));
        let listed = reports.into_iter().map(|report| ListedJob {
            application_id: report.id.to_string(),
            status: status_of(&report),
            progress: report.progress,
            started: humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(report.started_ms))
                .to_string(),
            user: report.user,
            queue: report.queue,
            name: report.name,
        });
        Ok(listed.collect())
    }

    /// Lists the user's own applications that have not ended.
    pub fn live_jobs(&self) -> Result<Vec<(ApplicationId, JobDir)>> {
        let reports = self.runtime.block_on(self.rest.applications(APPLICATION_TYPE))?;
        let live =
            reports.iter().filter(|report| !report.state.is_over() && report.user == self.environment.user);
        live.map(|report| Ok((report.id, self.find(report.id)?.1))).collect()
    }

    pub fn status(&self, id: ApplicationId, terminal: &Terminal) -> Result<Summary> {
        let (report, directory) = self.find(id)?;
        report.as_ref().and_then(waiting::explain).inspect(|why| terminal.say(why));
        Ok(match &report {
            Some(report) if !report.state.is_over() => match self.live_status(report) {
                Some(live) => live.summary,
                None => merged(id, Some(report), &directory),
            },
            _ => self.final_summary(id, report.as_ref(), &directory),
        })
    }

    /// Asks a running job's coordinator through YARN's web proxy, which works even if HDFS cannot be written.
    fn live_status(&self, report: &ApplicationReport) -> Option<LiveStatus> {
        if report.state != ApplicationState::Running {
            return None;
        }
        let json = self.runtime.block_on(self.rest.through_proxy(report.id, "status.json")).ok()?;
        serde_json::from_slice(&json).ok().filter(|live: &LiveStatus| live.summary.job_id.is_some())
    }

    /// Whether YARN is still running an application, or about to.
    pub fn is_live(&self, id: ApplicationId) -> Result<bool> {
        Ok(self.report(id)?.is_some_and(|report| !report.state.is_over()))
    }

    /// Returns `None` if the ResourceManager has never known the application, or has forgotten it.
    fn report(&self, id: ApplicationId) -> Result<Option<ApplicationReport>, newt_yarn::Error> {
        match self.runtime.block_on(self.rest.application(id)) {
            Err(newt_yarn::Error::UnknownApplication(_)) => Ok(None),
            other => other.map(Some),
        }
    }

    /// Finds an application's report, unless YARN has forgotten it, and its job directory.
    pub fn find(&self, id: ApplicationId) -> Result<(Option<ApplicationReport>, JobDir)> {
        let Environment { storage, settings, user, .. } = &self.environment;
        let report = self.report(id)?;
        if let Some(kind) =
            report.as_ref().map(|report| &report.application_type).filter(|kind| *kind != APPLICATION_TYPE)
        {
            return Err(ClientError::Refused(format!("{id} is a {kind} application, not a NEWT job")));
        }
        let owner = report.as_ref().map_or(user, |report| &report.user);
        let base = base_dir(&Storage::new(settings.clone(), owner))?;
        let linked = target_of(storage, &link(&base, id));
        let directory = JobDir::new(storage.clone(), linked.unwrap_or_else(|| base.join(id.to_string())));
        if report.is_none() && storage.stat(directory.location())?.is_none() {
            return Err(newt_yarn::Error::UnknownApplication(id).into());
        }
        Ok((report, directory))
    }

    /// The summary of an application that has ended. If the coordinator died before it could finalize the job
    /// directory, this method does that.
    fn final_summary(
        &self,
        id: ApplicationId,
        report: Option<&ApplicationReport>,
        directory: &JobDir,
    ) -> Summary {
        let summary = merged(id, report, directory);
        if stored_summary(id, directory).is_some_and(|stored| stored.status.is_over()) {
            return summary;
        }
        // The directory is left alone if a later run has taken it over, or if it belongs to another user.
        let is_ours = report.is_none_or(|report| report.user == self.environment.user);
        let spec = directory.spec().ok().flatten();
        let spec = spec.filter(|spec| is_ours && spec.application_id == summary.application_id);
        spec.and_then(|spec| directory.finalize(&spec, summary.clone()).ok()).unwrap_or(summary)
    }
}

/// The directory that holds a user's job directories and uploaded executables: `.newt` in their HDFS home.
pub(crate) fn base_dir(storage: &Storage) -> Result<Location> {
    Ok(storage.home()?.join(".newt"))
}

/// The file that holds the path of an application's job directory, if the user chose that with `--job-dir`.
pub(crate) fn link(base: &Location, id: ApplicationId) -> Location {
    base.join(LINKS).join(id.to_string())
}

pub(crate) fn target_of(storage: &Storage, link: &Location) -> Option<Location> {
    String::from_utf8(storage.read(link).ok()?).ok()?.parse().ok()
}

fn status_of(report: &ApplicationReport) -> Status {
    match (report.state, report.final_status) {
        (ApplicationState::Running, _) => Status::Running,
        (state, _) if !state.is_over() => Status::Pending,
        (ApplicationState::Killed, _) | (_, FinalStatus::Killed) => Status::Killed,
        (ApplicationState::Finished, FinalStatus::Succeeded) => Status::Succeeded,
        _ => Status::Failed,
    }
}

/// The last summary that this application's coordinator wrote, if it can be read.
fn stored_summary(id: ApplicationId, directory: &JobDir) -> Option<Summary> {
    let summary = directory.summary().ok()??;
    (summary.application_id == Some(id.to_string())).then_some(summary)
}

/// The coordinator's summary, corrected by what YARN knows.
fn merged(id: ApplicationId, report: Option<&ApplicationReport>, directory: &JobDir) -> Summary {
    let status = report.map_or(Status::Failed, status_of);
    let summary = stored_summary(id, directory).unwrap_or_else(|| Summary {
        status,
        application_id: Some(id.to_string()),
        job_dir: Some(directory.location().to_string()),
        ..Summary::default()
    });
    if !status.is_over() || (summary.status.is_over() && summary.job_id.is_some()) {
        return summary;
    }
    let error = report
        .map_or("the ResourceManager has forgotten the application", |report| report.diagnostics.trim());
    Summary { status, error: (status != Status::Succeeded).then(|| error.into()), warning: None, ..summary }
}
