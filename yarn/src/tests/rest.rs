//! Tests of the REST client, against a real ResourceManager and against servers with canned answers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::*;

#[tokio::test]
async fn an_application_is_submitted_listed_and_killed() {
    let Some(conf_dir) = newt_test_support::hadoop() else { return };
    let client = RestClient::new(&settings(&conf_dir, &[]), USER).unwrap();
    let scratch = tempfile::tempdir().unwrap();
    let mark = scratch.path().join("ran");
    let mut launch = launch("./script");
    let script = format!("touch {0}; while [ -e {0} ]; do sleep 0.2; done", mark.display());
    launch.files.push(local_file("script", &scratch.path().join("a b+%20#é"), &script, false));
    let mut submission = submission(&client, launch).await;
    submission.name = "\"quoted\" <é> & {{more}}".into();
    submission.queue = Some("other".into());
    let id = submission.id;

    assert!(matches!(client.application(id).await, Err(Error::UnknownApplication(_))));
    assert!(matches!(client.kill(id, "early").await, Err(Error::UnknownApplication(_))));
    client.submit(&submission).await.unwrap();
    client.submit(&submission).await.unwrap();
    eventually("the script to run", async || mark.exists().then_some(())).await;

    let listed = client.applications("WIRE-TEST").await.unwrap();
    let report = listed.iter().find(|report| report.id == id).unwrap();
    assert_eq!((&report.name, report.user.as_str()), (&submission.name, USER));
    assert_eq!((report.state, report.final_status), (ApplicationState::Accepted, FinalStatus::Undefined));
    assert!(report.queue.ends_with("other") && report.started_ms > 0);
    assert!(client.applications("NO-SUCH-TYPE").await.unwrap().is_empty());

    client.kill(id, "enough").await.unwrap();
    let report = client.application(id).await.unwrap();
    assert_eq!((report.state, report.final_status), (ApplicationState::Killed, FinalStatus::Killed));
    assert!(report.diagnostics.contains("enough"), "{}", report.diagnostics);
    client.kill(id, "again").await.unwrap();
}

#[tokio::test]
async fn a_bad_submission_names_its_fault() {
    let Some(conf_dir) = newt_test_support::hadoop() else { return };
    let client = RestClient::new(&settings(&conf_dir, &[]), USER).unwrap();
    let mut submission = submission(&client, launch("true")).await;

    submission.resources.memory_mb = client.new_application().await.unwrap().maximum.memory_mb + 1;
    let error = client.submit(&submission).await.unwrap_err();
    let text = error.to_string();
    assert!(text.contains("memory") && !text.contains("Exception") && !error.is_transient(), "{text}");

    submission.resources = SMALL;
    submission.queue = Some("nowhere".into());
    client.submit(&submission).await.unwrap();
    let report = ended(&client, submission.id).await;
    assert_eq!(report.state, ApplicationState::Failed);
    assert!(report.diagnostics.contains("unknown queue: nowhere"), "{}", report.diagnostics);
}

/// The address of a server that answers every request with `head` and `body`, or never if `head` is empty.
async fn canned_server(head: &str, body: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let reply =
        format!("HTTP/1.1 {head}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    let silent = head.is_empty();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            if !silent && stream.read(&mut [0; 4096]).await.is_ok() {
                stream.write_all(reply.as_bytes()).await.ok();
            }
            stream.read_to_end(&mut Vec::new()).await.ok();
        }
    });
    address
}

#[tokio::test]
async fn a_page_is_read_through_the_proxy_while_there_is_one() {
    let Some(conf_dir) = newt_test_support::hadoop() else { return };
    let settings = settings(&conf_dir, &[]);
    let client = RestClient::new(&settings, USER).unwrap();
    let application = Application::submit(&client).await;
    let credentials = application.credentials().await;
    assert!(client.through_proxy(application.id, "status.json").await.unwrap_err().is_transient());

    let page = format!("http://{}/", canned_server("200 OK", "the news").await);
    let (mut master, _) =
        AppMaster::register(&settings, &credentials, "localhost", Some(&page)).await.unwrap();
    let read = async || client.through_proxy(application.id, "status.json").await.ok();
    assert_eq!(eventually("the page", read).await, b"the news");
    master.finish(FinalStatus::Succeeded, "").await.unwrap();
    ended(&client, application.id).await;
    assert_eq!(read().await, None);
}

#[tokio::test]
async fn the_active_resource_manager_is_found() {
    let Some(conf_dir) = newt_test_support::hadoop() else { return };
    let real = settings(&conf_dir, &[]).resource_managers().unwrap().remove(0);
    let frozen = canned_server("", "").await;
    let standby = canned_server("200 OK", r#"{"clusterInfo":{"haState":"STANDBY"}}"#).await;
    let location = format!("{}/ws/v1/cluster/apps/new-application?user.name={USER}", real.web_url);
    let redirecting = canned_server(&format!("307 Moved\r\nLocation: {location}"), "").await;
    for settings in [
        behind(&conf_dir, &frozen, &real.scheduler_address),
        behind(&conf_dir, &standby, &real.scheduler_address),
        settings(&conf_dir, &[("yarn.resourcemanager.webapp.address", &redirecting)]),
    ] {
        let new = RestClient::new(&settings, USER).unwrap().new_application().await.unwrap();
        assert!(new.maximum.memory_mb >= SMALL.memory_mb);
    }
}

#[tokio::test]
async fn a_request_on_a_connection_that_the_server_has_given_up_is_sent_again() {
    let Some(conf_dir) = newt_test_support::hadoop() else { return };
    let real = settings(&conf_dir, &[]).get("yarn.resourcemanager.webapp.address").unwrap().to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let relayed = [("yarn.resourcemanager.webapp.address", &*listener.local_addr().unwrap().to_string())];
    let client = RestClient::new(&settings(&conf_dir, &relayed), USER).unwrap();
    let hang_ups = Arc::new(AtomicU32::new(0));
    let counted = hang_ups.clone();
    tokio::spawn(async move {
        while let Ok((near, _)) = listener.accept().await {
            tokio::spawn(relay_one_request(near, TcpStream::connect(&real).await.unwrap(), counted.clone()));
        }
    });
    let submission = submission(&client, launch("sleep 60")).await;
    client.submit(&submission).await.unwrap();
    client.kill(submission.id, "enough").await.unwrap();
    assert_eq!(client.application(submission.id).await.unwrap().state, ApplicationState::Killed);
    assert!(hang_ups.load(Ordering::SeqCst) >= 3);
}

/// Hangs up when a second request comes.
async fn relay_one_request(mut near: TcpStream, mut far: TcpStream, hang_ups: Arc<AtomicU32>) {
    let (mut request, mut answer, mut is_answered) = ([0; 4096], [0; 4096], false);
    loop {
        tokio::select! {
            read = near.read(&mut request) => match read {
                Ok(1..) if is_answered => break,
                Ok(length @ 1..) => far.write_all(&request[..length]).await.unwrap(),
                _ => return,
            },
            Ok(length @ 1..) = far.read(&mut answer) => is_answered = near.write_all(&answer[..length]).await.is_ok(),
        }
    }
    hang_ups.fetch_add(1, Ordering::SeqCst);
}

#[tokio::test]
async fn a_cluster_that_cannot_be_used_is_explained_in_one_line() {
    let conf_dir = tempfile::tempdir().unwrap();
    for file in ["core-site.xml", "yarn-site.xml"] {
        fs::write(conf_dir.path().join(file), "<configuration/>").unwrap();
    }
    let client = |address: &str, extra: &[(&str, &str)]| {
        let addresses = [
            ("yarn.resourcemanager.hostname", "127.0.0.1"),
            ("yarn.resourcemanager.webapp.address", address),
        ];
        RestClient::new(&settings(conf_dir.path(), &[&addresses, extra].concat()), USER)
    };
    let io_failure =
        r#"{"RemoteException":{"exception":"IOException","message":"disk\n\tat a.B.c(B.java:1)"}}"#;
    for (head, body, ending, transient) in [
        ("401 Unauthorized", "", "took neither a user name nor Kerberos", false),
        ("307 Moved\r\nRefresh: 3", "", "on standby, and no other is active", true),
        ("200 OK", "Can not find any active RM. Will retry in next 2 seconds.", "no other is active", true),
        ("503 Service Unavailable", "", "HTTP 503 Service Unavailable", true),
        ("403 Forbidden", "Switched off", "HTTP 403 Forbidden Switched off", false),
        ("404 Not Found\r\nContent-Type: text/html", "<html>", "HTTP 404 Not Found", false),
        ("404 Not Found", io_failure, "refused: disk", false),
    ] {
        let client = client(&canned_server(head, body).await, &[]).unwrap();
        let error = client.application("application_1_1".parse().unwrap()).await.unwrap_err();
        assert!(error.to_string().ends_with(ending) && error.is_transient() == transient, "{error}");
    }
    let refused = client("127.0.0.1:1", &[("newt.ca-cert", "/dev/null")]).unwrap_err().to_string();
    assert!(refused.starts_with("--ca-cert /dev/null: expected PEM"), "{refused}");
}
