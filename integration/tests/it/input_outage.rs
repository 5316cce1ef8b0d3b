//! An input on real HDFS that is out of reach just when its header is read.

use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::thread;

use newt_protocol::Event;

use crate::harness::Sandbox;

/// Relays to the NameNode, but hangs up on callers while the first file exists and the second does not.
fn relay(namenode: String, [begun, mended]: [PathBuf; 2]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for client in listener.incoming().map_while(Result::ok).filter(|_| !begun.exists() || mended.exists())
        {
            let server = TcpStream::connect(&namenode).unwrap();
            for (mut from, mut to) in
                [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)]
            {
                thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
            }
        }
    });
    address
}

#[test]
fn an_outage_while_any_header_is_read_starts_a_recovery() {
    let matrix = "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 2\n2 2 4\n";
    for (command, text) in [
        ("cg --ranks 2 --matrix", matrix),
        ("cg --engine mapreduce --matrix", matrix),
        ("invert --matrix", matrix),
        ("cg --ranks 2 --laplace 1 --rhs", "load\n6\n"),
        ("pam --ranks 2 --k 1 --input", "x,y\n1,2\n"),
        ("pagerank --ranks 2 --input", "a b\nb a\n"),
    ] {
        let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
        let input = sandbox.hdfs("input");
        sandbox.write(&input, text);
        // The client has looked at the input by the time that it writes the job's spec.
        let switches = ["jobs/1/job.json", "released"].map(|name| sandbox.path().join(name));
        let address = relay(input.authority().unwrap().to_owned(), switches);
        let mut job = sandbox.run(&format!("{command} hdfs://{address}{}", input.path())).start();
        job.await_event(|event| {
            matches!(event, Event::Notice { message } if message.contains("out of reach")).then_some(())
        });
        sandbox.release();
        assert!(job.exits(0).summary().failures >= Some(1), "{command}");
    }
}
