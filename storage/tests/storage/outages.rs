//! Real HDFS with something broken.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use newt_storage::Location;
use tempfile::TempDir;

use crate::place::{Place, assert_says, pattern};

/// Copies bytes in the background until a piece does not pass, and then hangs up.
fn pump(mut from: TcpStream, mut to: TcpStream, passes: impl Fn(&[u8]) -> bool + Send + 'static) {
    thread::spawn(move || {
        let mut buffer = [0; 8192];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            if !passes(&buffer[..count]) || to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}

/// Relays to the NameNode, but hangs up instead of relaying the reply to a rename.
fn relay_losing_rename_replies(namenode: String, lost: Arc<AtomicBool>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for client in listener.incoming().map_while(Result::ok) {
            let server = TcpStream::connect(&namenode).unwrap();
            let renaming = Arc::new(AtomicBool::new(false));
            let (seen, lost) = (renaming.clone(), lost.clone());
            let watch = move |request: &[u8]| {
                seen.fetch_or(memchr::memmem::find(request, b"rename2").is_some(), SeqCst);
                true
            };
            let filter = move |_: &[u8]| {
                lost.fetch_or(renaming.load(SeqCst), SeqCst);
                !renaming.load(SeqCst)
            };
            pump(client.try_clone().unwrap(), server.try_clone().unwrap(), watch);
            pump(server, client, filter);
        }
    });
    address
}

#[test]
fn a_rename_whose_reply_is_lost_reports_what_happened() {
    let Some(place) = Place::hdfs() else { return };
    let lost = Arc::new(AtomicBool::new(false));
    let relay = relay_losing_rename_replies(place.root.authority().unwrap().to_owned(), lost.clone());
    let root: Location = format!("hdfs://{relay}{}", place.root.path()).parse().unwrap();
    place.put("first", "1");
    place.put("second", "2");

    place.storage.rename(&root.join("first"), &root.join("won")).unwrap();
    assert!(lost.load(SeqCst));
    assert!(place.storage.rename(&root.join("second"), &root.join("won")).is_err());
    assert_eq!(place.text("won"), "1");
}

/// A cluster whose daemons this test may kill.
struct OwnCluster(TempDir);

impl OwnCluster {
    fn run(&self, arguments: &str) -> bool {
        Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../scripts/mini-hadoop"))
            .args(arguments.split(' '))
            .env("MINI_HADOOP_DIR", self.0.path())
            .envs([("MINI_HADOOP_PORT", "21900"), ("MINI_HADOOP_BLOCK_SIZE", "32m")])
            .status()
            .is_ok_and(|status| status.success())
    }
}

impl Drop for OwnCluster {
    fn drop(&mut self) {
        self.run("down");
    }
}

#[test]
#[ignore = "starts a second cluster, on ports from 21900"]
fn dead_daemons_are_survived_or_reported_as_transient() {
    if newt_needs::hadoop().is_none() {
        return;
    }
    let cluster = OwnCluster(tempfile::tempdir().unwrap());
    assert!(cluster.run("up"));
    let place = Place::on_cluster(&cluster.0.path().join("conf"));
    let storage = &place.storage;
    let three_blocks = pattern(70 << 20);
    let one_block = &three_blocks[..24 << 20];
    let old = place.put("old", &three_blocks);

    // Whichever two nodes hold it, one of these files probably loses one in mid-block.
    let mut writers: Vec<_> =
        (0..4).map(|index| storage.create(&place.at(&format!("open-{index}"))).unwrap()).collect();
    writers.iter_mut().for_each(|writer| writer.write_all(&one_block[..20 << 20]).unwrap());
    assert!(cluster.run("stop dn1"));
    for (index, mut writer) in writers.into_iter().enumerate() {
        writer.write_all(&one_block[20 << 20..]).unwrap();
        writer.finish().unwrap();
        assert!(storage.read(&place.at(&format!("open-{index}"))).unwrap() == one_block);
    }

    assert!(storage.read(&old).unwrap() == three_blocks);
    for length in [1, 100, 5000, 300_000, 2 << 20, 24 << 20].repeat(3) {
        assert!(storage.read(&place.put("new", &one_block[..length])).unwrap() == one_block[..length]);
    }
    write_side_by_side(&place, "long", &pattern(200 << 20));
    let log = std::fs::read_to_string(cluster.0.path().join("logs/nn.log")).unwrap();
    assert!(!log.contains("recoverLease"), "a file was closed by force");

    assert!(cluster.run("stop dn2") && cluster.run("stop dn3"));
    assert!(storage.read(&old).unwrap_err().is_transient());
    assert!(storage.write(&place.at("new"), b"x").unwrap_err().is_transient());
    assert!(["dn1", "dn2", "dn3"].iter().all(|node| cluster.run(&format!("start {node}"))));

    assert!(cluster.run("hdfs dfsadmin -safemode enter"));
    assert!(storage.create_dir(&place.at("dir")).unwrap_err().is_transient());
    assert_says(storage.create_dir(&place.at("dir")), "safe mode");

    assert!(cluster.run("stop nn"));
    assert!(storage.stat(&old).unwrap_err().is_transient());
    let site = cluster.0.path().join("conf/hdfs-site.xml");
    let settings = std::fs::read_to_string(&site).unwrap();
    let three_replicas = settings.replace("replication</name><value>2", "replication</name><value>3");
    assert_ne!(settings, three_replicas);
    std::fs::write(site, three_replicas).unwrap();
    assert!(cluster.run("start nn"));
    assert!(storage.read(&old).unwrap() == three_blocks);

    // Now every pipeline at full replication holds the dead node.
    assert!(cluster.run("stop dn2"));
    assert!(storage.read(&place.put("after", one_block)).unwrap() == one_block);
    write_side_by_side(&place, "long-after", &three_blocks);
}

fn write_side_by_side(place: &Place, stem: &str, bytes: &[u8]) {
    thread::scope(|scope| {
        for index in 0..3 {
            let (storage, at) = (&place.storage, place.at(&format!("{stem}-{index}")));
            scope.spawn(move || {
                storage.write(&at, bytes).unwrap();
                assert!(storage.read(&at).unwrap() == bytes);
            });
        }
    });
}
