//! The checks of `doctor` for the default file system: its NameNodes and DataNodes.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use newt_storage::{Location, Storage};
use newt_yarn_xml::Settings;

use super::findings::{CheckStatus, Findings};
use crate::error::{ClientError, Result};
use crate::yarn::base_dir;

const PING_TIMEOUT: Duration = Duration::from_secs(5);
const NAME_NODE_REMEDY: &str =
    "check fs.defaultFS, that a NameNode is active, and that this machine can reach its port";

/// Runs the checks, and returns whether one NameNode hangs while another is active.
pub(super) fn check(settings: &Settings, storage: &Storage, findings: &mut Findings) -> bool {
    let base = base_dir(storage).and_then(|base| Ok((ask_name_node(storage, &base)?, base)));
    let (detail, base) = match base {
        Ok(found) => found,
        Err(error) => {
            findings.check("NameNode", Err(error), NAME_NODE_REMEDY);
            return false;
        }
    };
    findings.check("NameNode", Ok(detail), NAME_NODE_REMEDY);
    let mut one_hangs = false;
    for address in name_nodes(settings, base.authority().unwrap_or_default()) {
        let Err(error) = ping(address) else { continue };
        let hangs = matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut);
        let fault = if hangs { "does not answer".into() } else { format!("cannot be reached ({error})") };
        let detail = format!("the NameNode at {address} {fault}, so HDFS cannot fail over to it");
        findings.add("Failover", CheckStatus::Warning, detail, "an operator has to restart it");
        one_hangs |= hangs;
    }
    check_data_nodes(storage, &base, findings);
    one_hangs
}

fn check_data_nodes(storage: &Storage, base: &Location, findings: &mut Findings) {
    let outcome = round_trip(storage, base);
    // A write also needs the NameNode, which may have failed since it was checked.
    if outcome.is_err()
        && let Err(error) = ask_name_node(storage, base)
    {
        return findings.add("NameNode", CheckStatus::Failed, error.to_string(), NAME_NODE_REMEDY);
    }
    let remedy =
        "this machine must reach the DataNodes' ports, and have the cluster's dfs.data.transfer.protection";
    findings.check("DataNodes", outcome, remedy);
}

fn ask_name_node(storage: &Storage, base: &Location) -> Result<String> {
    let Some(authority) = base.authority() else {
        return Ok("none: the default file system is local, so every node must share it".into());
    };
    storage.stat(&format!("hdfs://{authority}/").parse()?)?;
    Ok(format!("{authority} is active"))
}

/// The addresses of a highly available name service's NameNodes. The list is empty without high availability.
fn name_nodes<'a>(settings: &'a Settings, service: &'a str) -> impl Iterator<Item = &'a str> {
    let ids = settings.get_list(&format!("dfs.ha.namenodes.{service}")).into_iter();
    ids.filter_map(move |id| settings.get_trimmed(&format!("dfs.namenode.rpc-address.{service}.{id}")))
}

/// Checks that a NameNode responds. Connecting is not enough, since a frozen daemon still accepts
/// connections. A live one answers an HTTP request on its IPC port with an error message, and needs no login
/// for that.
fn ping(address: &str) -> io::Result<()> {
    let ask = |address| {
        let mut stream = TcpStream::connect_timeout(&address, PING_TIMEOUT)?;
        stream.set_read_timeout(Some(PING_TIMEOUT))?;
        // The server reads seven bytes before it answers, and would reset the connection over any more.
        stream.write_all(b"GET / H")?;
        stream.read_exact(&mut [0])
    };
    address.to_socket_addrs()?.map(ask).reduce(Result::or).unwrap_or(Err(ErrorKind::NotFound.into()))
}

fn round_trip(storage: &Storage, base: &Location) -> Result<String> {
    let contents = getrandom::u64().map_err(io::Error::other)?.to_string();
    let file = base.join(format!(".doctor-{contents}"));
    storage.create_dir_all(base)?;
    let read = storage.write(&file, contents.as_bytes()).and_then(|()| storage.read(&file));
    let removed = storage.remove(&file);
    if read? != contents.as_bytes() {
        return Err(ClientError::Refused(format!("{file} came back changed")));
    }
    removed?;
    Ok(format!("a file was written to {base} and read back"))
}
