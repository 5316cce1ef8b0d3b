//! Tests of which certificates are trusted. `openssl` makes them, and a local TLS server presents them.

use std::process::Command;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ServerConfig, SupportedProtocolVersion};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::*;

/// Each line makes `NAME.pem` and `NAME.key`. Without extensions, OpenSSL before 3.2 makes version 1.
const SCRIPT: &str = r#"
set -e
key() { openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out $1.key; }
own() { key $1; openssl req -x509 -key $1.key -subj /CN=$2 -addext basicConstraints=CA:$3 -config /dev/null -out $1.pem; }
signed() {
    key $1
    openssl req -new -key $1.key -subj /CN=$2 -config /dev/null |
        openssl x509 -req -CA $3.pem -CAkey $3.key -days $4 ${5:+-extfile <(echo $5)} -out $1.pem
}
own ca authority true; own twin authority true; own marked localhost true; own plain localhost false; own stranger elsewhere true
signed usual elsewhere ca 9 subjectAltName=DNS:localhost
signed common localhost ca 9 basicConstraints=CA:false
signed bare localhost ca 9
signed deputy localhost ca 9 basicConstraints=CA:true
signed overruled localhost ca 9 subjectAltName=DNS:elsewhere
signed misnamed elsewhere ca 9
signed forged localhost twin 9
signed unentitled localhost plain 9
signed old localhost ca -1 basicConstraints=CA:false
signed old_bare localhost ca -1
signed old_marked localhost ca -1 basicConstraints=CA:true
"#;

async fn serve(certificate: &Path, key: &Path, version: &'static SupportedProtocolVersion) -> u16 {
    #[allow(deprecated, reason = "the client has no other provider")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let key = provider.key_provider.load_private_key(PrivateKeyDer::from_pem_file(key).unwrap()).unwrap();
    let certified = CertifiedKey::new(vec![CertificateDer::from_pem_file(certificate).unwrap()], key);
    let config = ServerConfig::builder_with_provider(provider).with_protocol_versions(&[version]).unwrap();
    let config = config.with_no_client_auth().with_cert_resolver(Arc::new(SingleCertAndKey::from(certified)));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        let mut stream =
            tokio_rustls::TlsAcceptor::from(Arc::new(config)).accept(listener.accept().await?.0).await?;
        let _request = stream.read(&mut [0; 4096]).await?;
        stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}").await?;
        stream.read_to_end(&mut Vec::new()).await
    });
    port
}

#[tokio::test]
async fn what_java_trusts_is_trusted_and_no_more() {
    if Command::new("openssl").arg("version").output().is_err() {
        return newt_test_support::skip("OpenSSL is not installed").unwrap_or(());
    }
    let scratch = tempfile::tempdir().unwrap();
    let made = Command::new("bash").args(["-c", SCRIPT]).current_dir(&scratch).output().unwrap();
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    let file = |name: &str, ending| scratch.path().join(name).with_extension(ending);
    for (certificate, key, trusted, fault) in [
        ("usual", "usual", "ca", None),
        ("common", "common", "ca", None),
        ("bare", "bare", "ca", None),
        ("deputy", "deputy", "ca", None),
        ("marked", "marked", "marked", None),
        ("plain", "plain", "plain", None),
        ("common", "common", "common", None),
        ("overruled", "overruled", "ca", Some("another host")),
        ("misnamed", "misnamed", "ca", Some("another host")),
        ("stranger", "stranger", "stranger", Some("another host")),
        ("old", "old", "ca", Some("expired")),
        ("old_bare", "old_bare", "ca", Some("expired")),
        ("old_marked", "old_marked", "old_marked", Some("expired")),
        ("marked", "marked", "ca", Some("--ca-cert")),
        ("common", "common", "twin", Some("--ca-cert")),
        ("forged", "forged", "ca", Some("--ca-cert")),
        ("unentitled", "unentitled", "plain", Some("--ca-cert")),
        ("bare", "forged", "ca", Some("BadSignature")),
        ("marked", "forged", "marked", Some("BadSignature")),
    ] {
        for version in [&TLS12, &TLS13] {
            let port = serve(&file(certificate, "pem"), &file(key, "key"), version).await;
            let overrides = [
                ("yarn.http.policy", "HTTPS_ONLY"),
                ("yarn.resourcemanager.webapp.https.address", &format!("localhost:{port}")),
                ("newt.ca-cert", &file(trusted, "pem").display().to_string()),
            ];
            let outcome = RestClient::new(&settings(scratch.path(), &overrides), USER).unwrap().info().await;
            let is_right = match (&outcome, fault) {
                (Err(Error::Untrusted { reason, .. }), Some(fault)) => reason.contains(fault),
                (outcome, fault) => outcome.is_ok() && fault.is_none(),
            };
            assert!(is_right, "{certificate} with the key of {key}, trusting {trusted}: {outcome:?}");
        }
    }
}
