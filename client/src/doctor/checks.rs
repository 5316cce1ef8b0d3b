//! The checks of `doctor` for the login, YARN and a test job. Each check may rely on the ones before it.

use std::time::Duration;

use bytesize::ByteSize;
use newt_protocol::{Platform, Status};
use newt_storage::Bare;
use newt_yarn::{Queue, RestClient};
use newt_yarn_xml::Settings;

use super::findings::{CheckStatus, Findings};
use super::hdfs;
use crate::cli::options::{GeneralOptions, JobOptions, YarnOptions};
use crate::environment::Environment;
use crate::error::{ClientError, Result};
use crate::job_dir::JobDirChoice;
use crate::terminal::{Terminal, counted};
use crate::yarn::base_dir;
use crate::{Catalogue, job, spec};

const QUEUE_TIMEOUT: Duration = Duration::from_secs(60);
const PROBE_MEMORY_MB: u64 = 512;
/// If YARN allows fewer ApplicationMaster attempts than this, a few lost machines can end a long job.
const MIN_SAFE_ATTEMPTS: u32 = 4;

pub(super) fn run(
    general: &GeneralOptions,
    settings: &Settings,
    yarn: &YarnOptions,
    invoked_as: &str,
    findings: &mut Findings,
) -> Result<()> {
    let environment = Environment::with_cluster(general);
    let connected = environment.and_then(|it| Ok((RestClient::with_login(settings, it.login.clone())?, it)));
    let identity = connected.as_ref().map(|(_, environment)| environment.login.to_string());
    let identity = identity.map_err(|error| ClientError::Refused(error.to_string()));
    findings.check("Identity", identity, "get a ticket with kinit, or give --principal and --keytab");
    let Ok((rest, environment)) = connected else { return Ok(()) };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(check_yarn(&rest, yarn.queue.as_deref(), findings));
    if hdfs::check(settings, &environment.storage, findings) {
        let detail =
            "not tried: a NodeManager that fetches a job's files may wait minutes for the silent NameNode";
        findings.add(
            "A tiny job",
            CheckStatus::Warning,
            detail.into(),
            "run `doctor` again once that answers",
        );
    } else if findings.none_failed() {
        let remedy = "`logs` with the application's id shows what its containers said";
        findings.check("A tiny job", run_test_job(environment, yarn, invoked_as), remedy);
    }
    Ok(())
}

async fn check_yarn(rest: &RestClient, queue: Option<&str>, findings: &mut Findings) {
    let info = rest.info().await.map(|info| format!("{} runs Hadoop {}", info.peer, info.version));
    let remedy = "check its address above, and that this machine can reach that port";
    if !findings.check("ResourceManager", info.map_err(Into::into), remedy) {
        return;
    }
    let nodes = async {
        let nodes = rest.nodes().await?;
        let free = ByteSize::mib(nodes.iter().map(|node| node.free.memory_mb).sum());
        let detail = format!("{}, with {free} free", counted(nodes.len() as u64, "running node"));
        if nodes.is_empty() { Err(ClientError::Refused(detail)) } else { Ok(detail) }
    };
    let remedy = "an operator has to start NodeManagers, or see why they are unhealthy";
    findings.check("Nodes", nodes.await, remedy);
    let limits = rest.new_application().await.map(|new| {
        let (memory, cores) = (ByteSize::mib(new.maximum.memory_mb), counted(new.maximum.cores, "core"));
        format!("a container may have {memory} and {cores}")
    });
    findings.check("Limits", limits.map_err(Into::into), "the ResourceManager must let you submit over REST");
    check_queue(rest, queue, findings).await;

    let (attempts, recovery) =
        ("yarn.resourcemanager.am.max-attempts", "yarn.resourcemanager.recovery.enabled");
    let cap = match rest.setting("yarn.resourcemanager.am.global.max-attempts").await {
        Ok(None) => rest.setting(attempts).await,
        global => global,
    };
    let cap = cap.map(|cap| {
        let cap = cap.and_then(|cap| cap.trim().parse().ok()).unwrap_or(2);
        let detail = format!("YARN gives a job up to {} within ten minutes", counted(cap, "coordinator"));
        (cap >= MIN_SAFE_ATTEMPTS, detail)
    });
    let recovers = rest.setting(recovery).await.map(|value| {
        match value.is_some_and(|it| it.trim().eq_ignore_ascii_case("true")) {
            true => (true, "jobs outlive a restart of the ResourceManager".into()),
            false => (false, "a restart of the ResourceManager ends every job".into()),
        }
    });
    let raise = "`resume` goes on after that; an operator can raise yarn.resourcemanager.am.max-attempts";
    let enable = "`resume` goes on after that; an operator can set yarn.resourcemanager.recovery.enabled";
    for (name, outcome, remedy) in [("AM attempts", cap, raise), ("RM recovery", recovers, enable)] {
        let (is_good, detail) = outcome.unwrap_or_else(|error| (false, format!("unknown: {error}")));
        findings.add(name, if is_good { CheckStatus::Ok } else { CheckStatus::Warning }, detail, remedy);
    }
}

async fn check_queue(rest: &RestClient, chosen: Option<&str>, findings: &mut Findings) {
    let (queues, name) = (rest.queues().await, chosen.unwrap_or("default"));
    let (status, detail) = match &queues {
        Ok(queues) => {
            let all = Vec::from_iter(queues.iter().map(|queue| &*queue.path)).join(", ");
            match Queue::find(queues, name) {
                Some(queue) if queue.is_open => {
                    let label =
                        queue.default_label.as_ref().map(|it| format!(", and the default label {it}"));
                    let (used, label) = (ByteSize::mib(queue.used_mb), label.unwrap_or_default());
                    (CheckStatus::Ok, format!("{name} has {used} in use{label}; the queues are {all}"))
                }
                Some(_) => (CheckStatus::Failed, format!("{name} is stopped; the queues are {all}")),
                // This is only a warning, since a scheduler may create queues on demand. The test job will
                // tell.
                None => (CheckStatus::Warning, format!("there is no queue {name}; the queues are {all}")),
            }
        }
        Err(error) => (CheckStatus::Warning, format!("unknown: {error}")),
    };
    findings.add("Queue", status, detail, "give --queue, or set newt.queue in yarn-site.xml");
}

fn run_test_job(environment: Environment, yarn: &YarnOptions, invoked_as: &str) -> Result<String> {
    let (options, storage) = (JobOptions::default(), environment.storage.clone());
    let mut yarn = yarn.clone();
    (yarn.detach, yarn.queue_timeout) = (false, yarn.queue_timeout.or(Some(QUEUE_TIMEOUT)));
    let mut run = options.run_options(Platform::Yarn, &yarn, None)?;
    (run.memory_mb, run.max_failures, run.min_containers) = (Some(PROBE_MEMORY_MB), 0, run.containers);
    let spec =
        spec::new_spec(&storage, Bare::DefaultFs, Catalogue::probe(), "{}".into(), run.containers, run)?;
    let (dir_choice, terminal) = (JobDirChoice::New(None), &mut Terminal::new(invoked_as, true));
    let summary = job::launch(Platform::Yarn, environment, spec, dir_choice, (&options, &yarn), terminal)?;
    let id = summary.application_id.unwrap_or_default();
    if summary.status != Status::Succeeded {
        return Err(ClientError::Refused(format!("{id}: {}", summary.error.unwrap_or_default())));
    }
    storage.remove(&base_dir(&storage)?.join(&id))?;
    let (ranks, seconds) = (summary.result.unwrap_or_default(), summary.seconds.total.unwrap_or(0.0));
    Ok(format!("{ranks} containers reached each other, in {seconds:.1} s, as {id}"))
}
