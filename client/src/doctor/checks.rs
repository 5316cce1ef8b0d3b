//! The checks of `doctor`, in an order in which each may count on those before it.

use std::time::Duration;

use bytesize::ByteSize;
use newt_protocol::{Platform, Status};
use newt_yarn::{Queue, RestClient};
use newt_yarn_xml::Settings;

use super::{Findings, Verdict, hdfs};
use crate::cli::options::{General, JobOptions, YarnOptions, bare_paths_on};
use crate::environment::Environment;
use crate::error::{ClientError, Result};
use crate::job::{self, Home};
use crate::terminal::{Terminal, counted};
use crate::yarn::base_of;
use crate::{Catalogue, spec};

const PATIENCE: Duration = Duration::from_secs(60);
const PROBE_MEMORY_MB: u64 = 512;
/// With fewer, a few lost machines end a long job.
const ENOUGH_ATTEMPTS: u32 = 4;

pub(super) fn run(
    general: &General,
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
        findings.add("A tiny job", Verdict::Warning, detail.into(), "run `doctor` again once that answers");
    } else if findings.are_good() {
        findings.check(
            "A tiny job",
            tiny_job(environment, yarn, invoked_as),
            "`logs` with the application's id shows what its containers said",
        );
    }
    Ok(())
}

async fn check_yarn(rest: &RestClient, queue: Option<&str>, findings: &mut Findings) {
    let info = rest.info().await.map(|info| format!("{} runs Hadoop {}", info.peer, info.version));
    if !findings.check(
        "ResourceManager",
        info.map_err(Into::into),
        "check its address above, and that this machine can reach that port",
    ) {
        return;
    }
    let nodes = async {
        let nodes = rest.nodes().await?;
        let free = ByteSize::mib(nodes.iter().map(|node| node.free.memory_mb).sum());
        let detail = format!("{}, with {free} free", counted(nodes.len() as u64, "running node"));
        if nodes.is_empty() { Err(ClientError::Refused(detail)) } else { Ok(detail) }
    };
    findings.check(
        "Nodes",
        nodes.await,
        "an operator has to start NodeManagers, or see why they are unhealthy",
    );
    let limits = rest.new_application().await.map(|new| {
        format!(
            "a container may have {} and {}",
            ByteSize::mib(new.maximum.memory_mb),
            counted(new.maximum.cores, "core")
        )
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
        (
            cap >= ENOUGH_ATTEMPTS,
            format!("YARN gives a job up to {} within ten minutes", counted(cap, "coordinator")),
        )
    });
    let recovers = rest.setting(recovery).await.map(|value| {
        match value.is_some_and(|it| it.trim().eq_ignore_ascii_case("true")) {
            true => (true, "jobs outlive a restart of the ResourceManager".into()),
            false => (false, "a restart of the ResourceManager ends every job".into()),
        }
    });
    for (name, outcome, remedy) in [
        (
            "AM attempts",
            cap,
            "`resume` goes on after that; an operator can raise yarn.resourcemanager.am.max-attempts",
        ),
        (
            "RM recovery",
            recovers,
            "`resume` goes on after that; an operator can set yarn.resourcemanager.recovery.enabled",
        ),
    ] {
        let (is_good, detail) = outcome.unwrap_or_else(|error| (false, format!("unknown: {error}")));
        findings.add(name, if is_good { Verdict::Ok } else { Verdict::Warning }, detail, remedy);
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
                    (Verdict::Ok, format!("{name} has {used} in use{label}; the queues are {all}"))
                }
                Some(_) => (Verdict::Failed, format!("{name} is stopped; the queues are {all}")),
                // A scheduler may make a queue on demand, which the tiny job will show.
                None => (Verdict::Warning, format!("there is no queue {name}; the queues are {all}")),
            }
        }
        Err(error) => (Verdict::Warning, format!("unknown: {error}")),
    };
    findings.add("Queue", status, detail, "give --queue, or set newt.queue in yarn-site.xml");
}

fn tiny_job(environment: Environment, yarn: &YarnOptions, invoked_as: &str) -> Result<String> {
    let (options, storage) = (JobOptions::default(), environment.storage.clone());
    let mut yarn = yarn.clone();
    (yarn.detach, yarn.queue_timeout) = (false, yarn.queue_timeout.or(Some(PATIENCE)));
    let mut run = options.run_options(Platform::Yarn, &yarn, None)?;
    (run.memory_mb, run.max_failures, run.min_containers) = (Some(PROBE_MEMORY_MB), 0, run.containers);
    let spec = spec::new_spec(
        (&storage, bare_paths_on(Platform::Yarn)),
        Catalogue::probe(),
        "{}".into(),
        run.containers,
        run,
    )?;
    let summary = job::launch(
        Platform::Yarn,
        environment,
        spec,
        Home::New(None),
        (&options, &yarn),
        &mut Terminal::new(invoked_as, true),
    )?;
    let id = summary.application_id.unwrap_or_default();
    if summary.status != Status::Succeeded {
        return Err(ClientError::Refused(format!("{id}: {}", summary.error.unwrap_or_default())));
    }
    storage.remove(&base_of(&storage)?.join(&id))?;
    let ranks = summary.result.unwrap_or_default();
    Ok(format!(
        "{ranks} containers reached each other, in {:.1} s, as {id}",
        summary.seconds.total.unwrap_or(0.0)
    ))
}
