//! Tests of an ApplicationMaster's session: grants, launches, completions and a second attempt.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::*;

#[tokio::test]
async fn containers_run_and_end_in_every_way() {
    let Some(conf_dir) = newt_test_support::hadoop() else { return };
    let settings = settings(&conf_dir, &[]);
    let client = RestClient::new(&settings, USER).unwrap();
    let application = Application::submit(&client).await;
    let demanding = super::settings(&conf_dir, &[("hadoop.rpc.protection", "Integrity, privacy")]);
    let refused = AppMaster::register(&demanding, &application.credentials().await, "localhost", None).await;
    assert!(refused.err().unwrap().to_string().contains("hadoop.rpc.protection"));
    let (mut master, registration) = application.register(&settings).await;
    assert_eq!(registration.maximum, client.new_application().await.unwrap().maximum);
    assert!(registration.survivors.is_empty());
    let nodes = master.node_managers();
    let [exits, stopped, released, unfetchable] = granted(&mut master, 4).await.try_into().unwrap();
    assert_eq!((exits.id.application(), exits.id.attempt()), (application.id, 1));

    let script = "cp $HADOOP_TOKEN_FILE_LOCATION $OUT; echo $CONTAINER_ID >&2; exit 7";
    let mut work = launch("./script 2><LOG_DIR>/stderr");
    work.files.push(local_file("script", &application.path("a b+%20#é"), script, true));
    work.environment.push(("OUT".into(), application.path("worker").to_str().unwrap().into()));
    work.credentials = application.credentials().await.for_workers();
    let (spawned, container, launched) = (nodes.clone(), exits.clone(), work.clone());
    tokio::spawn(async move { spawned.start(&container, &launched).await }).await.unwrap().unwrap();
    let end = completion(&mut master, exits.id).await;
    assert_eq!(end.exit, Exit::Code(7));
    assert!(end.diagnostics.contains(&format!("stderr :\n{}", exits.id)), "{}", end.diagnostics);
    let received = Credentials::from_file(&application.path("worker")).unwrap();
    assert_eq!(received.secret("job"), Some(&[0xfb; 200][..]));
    assert!(received.app_master_token().is_err());
    assert!(!nodes.start(&exits, &work).await.unwrap_err().is_transient());

    application.start_sleeper(&master, &stopped).await;
    nodes.stop(&stopped).await.unwrap();
    assert_eq!(completion(&mut master, stopped.id).await.exit, Exit::StoppedByAppMaster);
    nodes.stop(&stopped).await.unwrap();

    master.requests.release(released.id);
    assert_eq!(completion(&mut master, released.id).await.exit, Exit::Aborted);

    work.files[0].modified_ms += 5000;
    nodes.start(&unfetchable, &work).await.unwrap();
    assert_eq!(completion(&mut master, unfetchable.id).await.exit, Exit::NeverRan);

    let allocation = master.allocate(0.5).await.unwrap();
    assert!(allocation.cluster_nodes >= 1 && allocation.headroom.is_some());
    let report = client.application(application.id).await.unwrap();
    assert_eq!((report.state, report.progress), (ApplicationState::Running, 0.5));
    master.finish(FinalStatus::Succeeded, "").await.unwrap();
    let report = ended(&client, application.id).await;
    assert_eq!((report.state, report.final_status), (ApplicationState::Finished, FinalStatus::Succeeded));
}

#[tokio::test]
async fn refused_avoided_and_surplus_asks_leave_nothing_behind() {
    let Some(conf_dir) = newt_test_support::hadoop() else { return };
    let settings = settings(&conf_dir, &[]);
    let client = RestClient::new(&settings, USER).unwrap();
    let application = Application::submit(&client).await;
    let (mut master, registration) = application.register(&settings).await;
    let held = async |count| (containers_held(&settings, application.id).await == count).then_some(());

    master.requests.set_pending(1, Resources { memory_mb: registration.maximum.memory_mb + 1, cores: 1 });
    let error = master.allocate(0.0).await.unwrap_err();
    assert!(error.thrown("InvalidResourceRequestException").is_some() && !error.is_transient(), "{error}");

    // Another application gets its master meanwhile, which shows that the nodes were offering room.
    master.requests.set_blacklist(&BTreeSet::from(["localhost".into()]));
    master.requests.set_pending(1, SMALL);
    master.allocate(0.0).await.unwrap();
    let witness = Application::submit(&client).await;
    witness.credentials().await;
    client.kill(witness.id, "it has served").await.unwrap();
    assert!(master.allocate(0.0).await.unwrap().granted.is_empty());

    master.requests.set_blacklist(&BTreeSet::new());
    assert!(master.allocate(0.0).await.unwrap().granted.is_empty());
    eventually("a grant that has not been fetched", async || held(2).await).await;
    master.requests.set_pending(0, SMALL);
    eventually("the surplus to be released", async || {
        let gone = held(1).await;
        let allocation = heartbeat(&mut master).await;
        assert!(allocation.granted.is_empty() && allocation.completed.is_empty());
        gone
    })
    .await;

    master.finish(FinalStatus::Failed, "it did not converge").await.unwrap();
    let report = ended(&client, application.id).await;
    assert_eq!((report.state, report.final_status), (ApplicationState::Finished, FinalStatus::Failed));
    assert_eq!(report.diagnostics, "it did not converge");
}

#[tokio::test]
async fn the_next_attempt_adopts_the_survivors_and_the_previous_is_fenced() {
    let Some(conf_dir) = newt_test_support::hadoop() else { return };
    let settings = settings(&conf_dir, &[]);
    let client = RestClient::new(&settings, USER).unwrap();
    let application = Application::submit(&client).await;
    let old_credentials = application.credentials().await;
    let (mut first, _) = application.register(&settings).await;
    let worker = granted(&mut first, 1).await.remove(0);
    application.start_sleeper(&first, &worker).await;

    // A container survives only once the ResourceManager knows that it runs. The node's report of a later
    // container's end cannot come before that.
    loop {
        let later = granted(&mut first, 1).await.remove(0);
        first.node_managers().start(&later, &launch("true")).await.unwrap();
        completion(&mut first, later.id).await;
        if later.node == worker.node {
            break;
        }
    }
    fs::remove_file(application.path("tokens")).unwrap();
    let (mut second, registration) = application.register(&settings).await;
    let [survivor] = registration.survivors.try_into().unwrap();
    assert_eq!((survivor.id, &survivor.node), (worker.id, &worker.node));

    assert!(matches!(first.allocate(0.0).await, Err(Error::AttemptOver)));
    assert!(matches!(first.finish(FinalStatus::Failed, "").await, Err(Error::AttemptOver)));
    assert!(matches!(
        AppMaster::register(&settings, &old_credentials, "localhost", None).await,
        Err(Error::AttemptOver)
    ));

    second.node_managers().stop(&survivor).await.unwrap();
    assert_eq!(completion(&mut second, survivor.id).await.exit, Exit::StoppedByAppMaster);
    assert_eq!(granted(&mut second, 1).await[0].id.attempt(), 2);
    client.kill(application.id, "done").await.unwrap();
}

/// A relay to `target`. When the flag is set, it hangs up instead of passing on the next answer.
async fn lossy_relay(target: String) -> (String, Arc<AtomicBool>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, lose) = (listener.local_addr().unwrap().to_string(), Arc::new(AtomicBool::new(false)));
    let armed = lose.clone();
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let mut far = TcpStream::connect(&target).await.unwrap();
            let ((mut requests, mut to_client), (mut answers, mut to_server)) = (near.split(), far.split());
            let pass_answers = async {
                let mut buffer = [0; 4096];
                while let Ok(length @ 1..) = answers.read(&mut buffer).await
                    && !armed.swap(false, Ordering::SeqCst)
                    && to_client.write_all(&buffer[..length]).await.is_ok()
                {}
            };
            tokio::select! { _ = tokio::io::copy(&mut requests, &mut to_server) => {}, () = pass_answers => {} }
        }
    });
    (address, lose)
}

#[tokio::test]
async fn a_lost_answer_and_a_frozen_second_resource_manager_cost_nothing() {
    let Some(conf_dir) = newt_test_support::hadoop() else { return };
    let direct = settings(&conf_dir, &[]);
    let (relay, lose) = lossy_relay(direct.resource_managers().unwrap().remove(0).scheduler_address).await;
    let frozen = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let relayed = behind(&conf_dir, &frozen.local_addr().unwrap().to_string(), &relay);
    let client = RestClient::new(&direct, USER).unwrap();
    let application = Application::submit(&client).await;

    // To the second session it is as if the answer to its registration had been lost.
    application.register(&direct).await;
    let (mut master, _) = application.register(&relayed).await;
    master.requests.set_pending(1, SMALL);
    assert!(master.allocate(0.0).await.unwrap().granted.is_empty());
    eventually("a grant", async || (containers_held(&direct, application.id).await == 2).then_some(())).await;

    lose.store(true, Ordering::SeqCst);
    assert!(master.allocate(0.0).await.unwrap_err().is_transient());
    for container in granted(&mut master, 2).await {
        application.start_sleeper(&master, &container).await;
    }
    assert_eq!(containers_held(&direct, application.id).await, 3);

    lose.store(true, Ordering::SeqCst);
    master.finish(FinalStatus::Succeeded, "").await.unwrap();
    assert_eq!(ended(&client, application.id).await.final_status, FinalStatus::Succeeded);
}

#[tokio::test]
async fn preferred_hosts_are_granted_and_an_absent_one_holds_nothing_up() {
    let Some(conf_dir) = newt_test_support::hadoop() else { return };
    let settings = settings(&conf_dir, &[]);
    let client = RestClient::new(&settings, USER).unwrap();
    let node = client.nodes().await.unwrap().remove(0);
    let application = Application::submit(&client).await;
    let (mut master, _) = application.register(&settings).await;
    for (host, rack, gives_up) in [(&*node.host, &*node.rack, false), ("absent", "/absent", true)] {
        master.requests.set_pending(2, SMALL);
        master.requests.prefer_hosts([(host, rack, 2)].into_iter(), SMALL);
        assert!(master.allocate(0.0).await.unwrap().granted.is_empty());
        if gives_up {
            master.requests.relax_locality();
        }
        assert!(granted(&mut master, 2).await.iter().all(|container| container.host == node.host));
    }
    master.finish(FinalStatus::Succeeded, "").await.unwrap();
}
