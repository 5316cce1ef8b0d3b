//! A test that needs a cluster of its own, with other settings and a ResourceManager to restart.

use std::process::Command;

use super::*;

/// Hadoop wants a key to last more than three expiry intervals.
const SETTINGS: [(&str, &str); 6] = [
    ("yarn.resourcemanager.am-rm-tokens.master-key-rolling-interval-secs", "25"),
    ("yarn.resourcemanager.nm-tokens.master-key-rolling-interval-secs", "25"),
    ("yarn.am.liveness-monitor.expiry-interval-ms", "8000"),
    ("yarn.nm.liveness-monitor.expiry-interval-ms", "8000"),
    ("hadoop.rpc.protection", "privacy"),
    // With this list, the ResourceManager ignores user.name.
    (
        "hadoop.http.filter.initializers",
        "org.apache.hadoop.http.lib.StaticUserWebFilter,org.apache.hadoop.security.HttpCrossOriginFilterInitializer",
    ),
];

struct OwnCluster(TempDir);

impl OwnCluster {
    fn up() -> OwnCluster {
        let cluster = OwnCluster(tempfile::tempdir().unwrap());
        cluster.run("up");
        for daemon in ["nn", "dn1", "dn2", "dn3", "nm1", "nm2", "rm"] {
            cluster.run(&format!("stop {daemon}"));
        }
        let site = cluster.0.path().join("conf/yarn-site.xml");
        let excluded = cluster.0.path().join("excluded");
        fs::write(&excluded, "").unwrap();
        let added = SETTINGS
            .into_iter()
            .chain([("yarn.resourcemanager.nodes.exclude-path", excluded.to_str().unwrap())]);
        let added: String =
            added.map(|(key, value)| format!("<property name='{key}' value='{value}'/>")).collect();
        let text = fs::read_to_string(&site).unwrap();
        fs::write(site, text.replace("</configuration>", &format!("{added}</configuration>"))).unwrap();
        cluster.run("start rm");
        cluster.run("start nm1");
        cluster
    }

    fn script(&self, arguments: &str) -> Command {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/mini-hadoop"));
        command
            .args(arguments.split(' '))
            .env("MINI_HADOOP_DIR", self.0.path())
            .env("MINI_HADOOP_PORT", "21930");
        command
    }

    fn run(&self, arguments: &str) {
        assert!(self.script(arguments).status().unwrap().success(), "mini-hadoop {arguments}");
    }
}

impl Drop for OwnCluster {
    fn drop(&mut self) {
        self.script("down").status().ok();
    }
}

#[tokio::test]
#[ignore = "starts a second cluster and waits for its keys to roll over, which takes minutes"]
async fn an_encrypted_session_outlasts_new_keys_and_a_restart() {
    let cluster = OwnCluster::up();
    let settings = settings(&cluster.0.path().join("conf"), &[]);

    let ignored = RestClient::new(&settings, USER).unwrap();
    let unwanted = submission(&ignored, launch("sleep 60")).await;
    assert!(matches!(ignored.submit(&unwanted).await, Err(Error::WrongOwner { .. })));
    assert_eq!(ended(&ignored, unwanted.id).await.state, ApplicationState::Killed);

    let client = RestClient::new(&settings, "dr.who").unwrap();
    let application = Application::submit(&client).await;
    let first_credentials = application.credentials().await;
    let (mut master, _) = application.register(&settings).await;
    let [kept, released] = granted(&mut master, 2).await.try_into().unwrap();
    application.start_sleeper(&master, &kept).await;
    application.start_sleeper(&master, &released).await;
    let first_node_token = master.node_managers().token(&kept.node).unwrap();

    // Two new tokens later, the keys of the first ones have been retired.
    for _ in 0..2 {
        let token = master.token().clone();
        eventually("a new token", async || {
            heartbeat(&mut master).await;
            (*master.token() != token).then_some(())
        })
        .await;
    }
    assert!(matches!(
        AppMaster::register(&settings, &first_credentials, "localhost", None).await,
        Err(Error::AttemptOver)
    ));
    let after_roll = granted(&mut master, 1).await.remove(0);
    assert_ne!(master.node_managers().token(&kept.node).unwrap(), first_node_token);
    application.start_sleeper(&master, &after_roll).await;

    cluster.run("stop rm");
    master.requests.set_pending(1, SMALL);
    master.requests.release(released.id);
    assert!(master.allocate(0.0).await.unwrap_err().is_transient());
    assert!(client.application(application.id).await.unwrap_err().is_transient());
    let mut restart = cluster.script("start rm").spawn().unwrap();
    let (mut grants, mut completions) = (Vec::new(), Vec::new());
    eventually("the ask and the release to be honoured", async || {
        let allocation = heartbeat(&mut master).await;
        assert!(allocation.survivors.is_empty());
        grants.extend(allocation.granted);
        completions.extend(allocation.completed.iter().map(|completion| completion.id));
        (!grants.is_empty() && !completions.is_empty()).then_some(())
    })
    .await;
    assert!(restart.wait().unwrap().success());
    assert_eq!(completions, [released.id]);
    assert!(grants[0].id.to_string().starts_with("container_e"));
    application.start_sleeper(&master, &grants[0]).await;
    master.node_managers().stop(&kept).await.unwrap();
    assert_eq!(completion(&mut master, kept.id).await.exit, Exit::StoppedByAppMaster);

    fs::write(cluster.0.path().join("excluded"), &kept.host).unwrap();
    let mut decommission = cluster.script("yarn rmadmin -refreshNodes -g 600 -server").spawn().unwrap();
    let leaving = eventually("the node to begin leaving", async || {
        Some(heartbeat(&mut master).await.decommissioning_hosts).filter(|hosts| !hosts.is_empty())
    });
    assert_eq!(leaving.await, [kept.host]);
    assert!(decommission.wait().unwrap().success());
    master.finish(FinalStatus::Succeeded, "").await.unwrap();
    assert_eq!(ended(&client, application.id).await.final_status, FinalStatus::Succeeded);
}
