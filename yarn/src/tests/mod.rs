//! Tests against the daemons of `scripts/mini-hadoop`.
//!
//! The ApplicationMaster's container only hands over its token file, and the test plays its part.

mod app_master;
mod certificates;
mod rest;
mod restart;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, UNIX_EPOCH};

use newt_yarn_xml::Settings;
use tempfile::TempDir;

use crate::*;

const SMALL: Resources = Resources { memory_mb: 128, cores: 1 };
const USER: &str = "tester";

fn settings(conf_dir: &Path, overrides: &[(&str, &str)]) -> Settings {
    let overrides: Vec<_> =
        overrides.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    Settings::load(conf_dir, &overrides).unwrap()
}

async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(value) = check().await {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

fn launch(command: &str) -> Launch {
    Launch {
        command: command.into(),
        environment: vec![],
        files: vec![],
        credentials: Credentials::default(),
        acls: Acls::default(),
    }
}

fn local_file(link: &str, path: &Path, contents: &str, cached: bool) -> LocalFile {
    fs::write(path, contents).unwrap();
    let modified = fs::metadata(path).unwrap().modified().unwrap().duration_since(UNIX_EPOCH).unwrap();
    let (url, length) = (path.to_str().unwrap().into(), contents.len() as u64);
    LocalFile { link: link.into(), url, length, modified_ms: modified.as_millis() as u64, cached }
}

async fn submission(client: &RestClient, launch: Launch) -> Submission {
    Submission {
        id: client.new_application().await.unwrap().id,
        name: "wire test".into(),
        application_type: "WIRE-TEST".into(),
        queue: None,
        priority: 0,
        node_label: None,
        tags: Vec::new(),
        resources: SMALL,
        launch,
        max_attempts: 2,
    }
}

async fn ended(client: &RestClient, id: ApplicationId) -> ApplicationReport {
    eventually("the end", async || {
        Some(client.application(id).await.unwrap()).filter(|report| report.state.is_over())
    })
    .await
}

/// An application whose attempt lasts while its copy of the token file does, so a failed test leaves none.
struct Application {
    id: ApplicationId,
    scratch: TempDir,
}

impl Application {
    async fn submit(client: &RestClient) -> Application {
        let scratch = tempfile::tempdir().unwrap();
        let mut launch = launch(
            "cd $SCRATCH && cp $HADOOP_TOKEN_FILE_LOCATION copy && mv copy tokens && while [ -e $SCRATCH/tokens ]; do sleep 0.2; done",
        );
        launch.environment.push(("SCRATCH".into(), scratch.path().to_str().unwrap().into()));
        launch.credentials.add_secret("job", &[0xfb; 200]);
        let submission = submission(client, launch).await;
        client.submit(&submission).await.unwrap();
        Application { id: submission.id, scratch }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    async fn credentials(&self) -> Credentials {
        eventually("the token file", async || self.path("tokens").exists().then_some(())).await;
        Credentials::from_file(&self.path("tokens")).unwrap()
    }

    async fn register(&self, settings: &Settings) -> (AppMaster, Registration) {
        AppMaster::register(settings, &self.credentials().await, "localhost", None).await.unwrap()
    }

    /// Starts a command that runs until it is stopped, and waits for it.
    async fn start_sleeper(&self, master: &AppMaster, container: &Container) {
        let mark = self.path(&container.id.to_string());
        let command = format!("touch {} && exec sleep 600", mark.display());
        master.node_managers().start(container, &launch(&command)).await.unwrap();
        eventually("the container to run", async || mark.exists().then_some(())).await;
    }
}

/// One heartbeat, whose allocation is empty if the ResourceManager is unavailable.
async fn heartbeat(master: &mut AppMaster) -> Allocation {
    master.allocate(0.5).await.unwrap_or_else(|error| {
        assert!(error.is_transient(), "{error}");
        Allocation::default()
    })
}

async fn granted(master: &mut AppMaster, count: usize) -> Vec<Container> {
    master.requests.set_pending(count, SMALL);
    let mut containers = Vec::new();
    eventually("grants", async || {
        containers.extend(heartbeat(master).await.granted);
        (master.requests.pending() == 0).then_some(())
    })
    .await;
    assert_eq!(containers.len(), count);
    containers
}

async fn completion(master: &mut AppMaster, id: ContainerId) -> Completion {
    eventually("a completion", async || {
        heartbeat(master).await.completed.into_iter().find(|ended| ended.id == id)
    })
    .await
}

/// How many containers the ResourceManager counts for an application, its master's included.
async fn containers_held(settings: &Settings, id: ApplicationId) -> i64 {
    let url = format!("{}/ws/v1/cluster/apps/{id}", settings.resource_managers().unwrap()[0].web_url);
    let request = reqwest::Client::builder()
        .no_proxy()
        .tls_backend_preconfigured(tls::client_config(settings).unwrap())
        .build()
        .unwrap()
        .get(url)
        .header("Accept", "application/json");
    let report: serde_json::Value = request.send().await.unwrap().json().await.unwrap();
    report["app"]["runningContainers"].as_i64().unwrap()
}

/// Settings for two ResourceManagers: one at `first`, and the real one, scheduling at `real_scheduler`.
fn behind(conf_dir: &Path, first: &str, real_scheduler: &str) -> Settings {
    let real = settings(conf_dir, &[]);
    settings(
        conf_dir,
        &[
            ("yarn.resourcemanager.ha.enabled", "true"),
            ("yarn.resourcemanager.ha.rm-ids", "a,b"),
            ("yarn.resourcemanager.webapp.address.a", first),
            ("yarn.resourcemanager.scheduler.address.a", first),
            (
                "yarn.resourcemanager.webapp.address.b",
                real.get("yarn.resourcemanager.webapp.address").unwrap(),
            ),
            ("yarn.resourcemanager.scheduler.address.b", real_scheduler),
        ],
    )
}
