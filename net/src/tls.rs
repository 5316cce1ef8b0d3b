//! TLS 1.3 between a job's processes. All of them have one key, derived from the job's secret, and accept no other.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use newt_protocol::RunOptions;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::{WebPkiSupportedAlgorithms, ring, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::{
    CertificateError, ClientConfig, ClientConnection, Connection, DigitallySignedStruct, DistinguishedName,
    Error, ServerConfig, ServerConnection, SignatureScheme,
};

use crate::Secret;

/// What comes before the seed in an Ed25519 key of PKCS #8 (RFC 8410).
const KEY_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

/// The TLS settings for both ends of a job's connections.
#[derive(Clone)]
pub struct Tls {
    caller: Arc<ClientConfig>,
    listener: Arc<ServerConfig>,
}

impl Tls {
    /// The settings for the job with this secret.
    pub fn new(secret: &Secret) -> io::Result<Tls> {
        Tls::with_seed(&secret.tls_seed()).map_err(io::Error::other)
    }

    /// The TLS settings of a job, or `None` if its options ask for no encryption.
    pub fn for_job(options: &RunOptions, secret: &Secret) -> io::Result<Option<Tls>> {
        options.encrypt.then(|| Tls::new(secret)).transpose()
    }

    fn with_seed(seed: &[u8]) -> Result<Tls, Error> {
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds for old nodes with any C compiler"
        )]
        let provider = Arc::new(ring::default_provider());
        let key = ring::sign::any_eddsa_type(&PrivatePkcs8KeyDer::from([KEY_PREFIX, seed].concat()))?;
        let public = key.public_key().ok_or(CertificateError::BadEncoding)?.into_owned();
        let own = Arc::new(CertifiedKey::new(vec![public.to_vec().into()], key));
        let verifier = Arc::new(SameKey(public, provider.signature_verification_algorithms));
        let mut caller = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(verifier.clone())
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(own.clone())));
        caller.resumption = Resumption::disabled();
        let mut listener = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(own)));
        listener.send_tls13_tickets = 0;
        Ok(Tls { caller: caller.into(), listener: listener.into() })
    }

    /// The settings of the listening end.
    pub fn listener(&self) -> Arc<ServerConfig> {
        self.listener.clone()
    }

    pub(crate) fn session(&self, is_caller: bool) -> Result<Connection, Error> {
        Ok(match is_caller {
            true => ClientConnection::new(self.caller.clone(), Ipv4Addr::UNSPECIFIED.into())?.into(),
            false => ServerConnection::new(self.listener())?.into(),
        })
    }
}

/// A verifier that accepts only the job's own public key.
#[derive(Debug)]
struct SameKey(SubjectPublicKeyInfoDer<'static>, WebPkiSupportedAlgorithms);

impl SameKey {
    fn check(&self, presented: &CertificateDer) -> Result<(), Error> {
        if **presented == *self.0 { Ok(()) } else { Err(CertificateError::UnknownIssuer.into()) }
    }
}

/// The methods that the verifiers of both ends have.
macro_rules! verify_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(CertificateError::BadSignature.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            _: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls13_signature_with_raw_key(message, &self.0, signature, &self.1)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for SameKey {
    fn verify_server_cert(
        &self,
        key: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(key).map(|()| ServerCertVerified::assertion())
    }

    verify_signatures!();
}

impl ClientCertVerifier for SameKey {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        key: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(key).map(|()| ClientCertVerified::assertion())
    }

    verify_signatures!();
}
