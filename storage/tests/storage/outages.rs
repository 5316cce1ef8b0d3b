//! Real HDFS behind a connection that breaks.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use newt_storage::Location;

use crate::scratch::Scratch;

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
    let Some(scratch) = Scratch::hdfs() else { return };
    let lost = Arc::new(AtomicBool::new(false));
    let relay = relay_losing_rename_replies(scratch.root.authority().unwrap().to_owned(), lost.clone());
    let root: Location = format!("hdfs://{relay}{}", scratch.root.path()).parse().unwrap();
    scratch.put("first", "1");
    scratch.put("second", "2");

    scratch.storage.rename(&root.join("first"), &root.join("won")).unwrap();
    assert!(lost.load(SeqCst));
    assert!(scratch.storage.rename(&root.join("second"), &root.join("won")).is_err());
    assert_eq!(scratch.text("won"), "1");
}
