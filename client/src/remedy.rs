//! Suggests a remedy for an error message from Hadoop or from a node, which can be recognised only by its
//! text.

use newt_protocol::Summary;

/// Lower-case substrings that identify an error, and its remedy. The first entry that matches is used.
const REMEDIES: [(&[&str], &str); 19] = [
    (
        &["cannot execute binary file", "exec format error", "required file not found"],
        "the nodes cannot run this executable; build it for their architecture and glibc, and give that build with --executable",
    ),
    (
        &["glibc_2"],
        "the nodes' glibc is too old for the file that requires that version. For the executable, give --executable a \
         build for the nodes. For a library, put such a build in LD_LIBRARY_PATH, or use the nodes' own with \
         -D newt.node-libraries=NAME",
    ),
    (
        &["error while loading shared libraries"],
        "a node lacks this shared library. `submit` ships those of its executable, unless newt.node-libraries lists \
         them: take it off that list, or name its directory on the nodes with --env LD_LIBRARY_PATH=DIR. Another \
         program's library goes with --files and that variable",
    ),
    (
        &["cannot open shared object file"],
        "a library that the program opens while it runs is not shipped by itself; give --files FILE#lib/NAME and \
         --env LD_LIBRARY_PATH=lib",
    ),
    (
        &["symbol lookup error", "undefined symbol", "not found (required by"],
        "a node has loaded another version of a shared library than the program was built with; check \
         LD_LIBRARY_PATH, here and in --env, and newt.node-libraries",
    ),
    (
        &["'virtual' memory limit"],
        "raise --memory, or have an operator raise yarn.nodemanager.vmem-pmem-ratio",
    ),
    (
        &["unknown queue", "non-leaf queue", "is not a leaf queue"],
        "choose a --queue from those that `doctor` lists",
    ),
    (
        &["does not have permission to submit", "cannot submit applications to queue"],
        "use another --queue, or ask an operator for access to this one",
    ),
    (
        &["label expression", "node label not enabled", "invalidlabel"],
        "leave out --node-label, or use a --queue that has access to that label",
    ),
    (
        &["via rest is disabled", "submission via rest"],
        "NEWT submits over REST; have an operator set yarn.webapp.enable-rest-app-submissions to true",
    ),
    (
        &["default static user cannot", "unable to obtain user name"],
        "the ResourceManager cannot tell who calls its REST API; have an operator add \
         org.apache.hadoop.security.AuthenticationFilterInitializer to hadoop.http.filter.initializers",
    ),
    (
        &["safe mode", "safemode"],
        "HDFS is read-only for now; wait until `hdfs dfsadmin -safemode get` says OFF",
    ),
    (
        &["quota of", "quotaexceeded", "quota (directories"],
        "free some room, as with `clean`, or have an operator raise the quota; --checkpoint-replication 1 needs less",
    ),
    (
        &["permission denied: user="],
        "use paths that you may write; if your HDFS home is missing or not yours, an operator has to make it",
    ),
    (
        &["token is expired", "can't be found in cache"],
        "the job's HDFS token has ended; `resume` goes on with a new one",
    ),
    (
        &["is not allowed to impersonate"],
        "unset HADOOP_PROXY_USER, or have an operator allow it in the hadoop.proxyuser.* settings",
    ),
    (
        &["the login to the namenode"],
        "check your ticket, keytab or token, and that dfs.namenode.kerberos.principal (or its .pattern) and \
         hadoop.rpc.protection fit this NameNode",
    ),
    (
        &["datanodes' disks are full"],
        "free some room on HDFS, as with `clean`; --checkpoint-replication 1 needs less",
    ),
    (&["hdfs has lost a part"], "`hdfs fsck PATH` lists the lost blocks; restore the file from another copy"),
];

/// Returns the text of the first entry in `meanings` that has a substring of `text`, ignoring letter case.
pub(crate) fn lookup(text: &str, meanings: &[(&[&str], &'static str)]) -> Option<&'static str> {
    let text = text.to_lowercase();
    let found = meanings.iter().find(|(patterns, _)| patterns.iter().any(|pattern| text.contains(pattern)));
    found.map(|(_, meaning)| *meaning)
}

pub(crate) fn of(error: &str) -> Option<&'static str> {
    lookup(error, &REMEDIES)
}

/// Adds a remedy to the error of a job on YARN. A local job's error could match only by coincidence.
pub(crate) fn added_to_summary(mut summary: Summary) -> Summary {
    if summary.application_id.is_some() {
        summary.error = summary.error.map(appended_to);
    }
    summary
}

pub(crate) fn appended_to(error: String) -> String {
    match of(&error) {
        Some(remedy) => format!("{error}\nremedy: {remedy}"),
        None => error,
    }
}
