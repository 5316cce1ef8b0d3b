//! Verifies servers' certificates: it trusts what rustls accepts, and three more kinds that Java accepts.
//!
//! Those have only a common name, are of X.509 version 1, or are marked as a certificate authority. `keytool`
//! and `openssl` make all three kinds by default.

use std::sync::Arc;

use newt_yarn_xml::Settings;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, ring, verify_tls13_signature_with_raw_key};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, SubjectAltName};
use x509_cert::{Certificate, Version};

use crate::{Error, Result};

type TlsResult<T = ()> = std::result::Result<T, rustls::Error>;

/// Trusts the certificates of `--ca-cert`, or else this machine's.
pub(crate) fn client_config(settings: &Settings) -> Result<ClientConfig> {
    let trusted = match settings.get_trimmed("newt.ca-cert") {
        Some(file) => read_trusted(file)?,
        // A machine need not have any certificates to speak plain HTTP.
        None if settings.web_scheme() == "http" => Vec::new(),
        None => rustls_native_certs::load_native_certs().certs,
    };
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, as do Hadoop's servers")]
    let provider = Arc::new(ring::default_provider());
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    let verifier = Verifier { trusted, roots, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| Error::Settings(format!("cannot set up TLS: {error}")))?;
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
}

fn read_trusted(file: &str) -> Result<Vec<CertificateDer<'static>>> {
    let unusable = |why: &dyn ToString| Error::Settings(format!("--ca-cert {file}: {}", why.to_string()));
    let pem = std::fs::read(file).map_err(|error| unusable(&error))?;
    let found: Option<Vec<_>> = CertificateDer::pem_slice_iter(&pem).map(Result::ok).collect();
    let found = found.filter(|found| !found.is_empty());
    found.ok_or_else(|| unusable(&"expected PEM, which starts with -----BEGIN CERTIFICATE-----"))
}

#[derive(Debug)]
struct Verifier {
    trusted: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    /// Verifies a certificate that rustls would not accept from a server. It must itself be trusted, or be
    /// signed by a trusted authority. Longer chains are refused, since they need many more rules.
    fn verify_directly(&self, encoded: &CertificateDer, leaf: &Certificate, now: UnixTime) -> TlsResult {
        let (contents, validity) = (leaf.tbs_certificate(), leaf.tbs_certificate().validity());
        if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
            return Err(CertificateError::NotValidYet.into());
        } else if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
            return Err(CertificateError::Expired.into());
        } else if self.trusted.contains(encoded) {
            return Ok(());
        }
        let (signed, method) = (contents.to_der().map_err(damaged)?, leaf.signature_algorithm());
        let method = value_of(method)?;
        let algorithms = self.algorithms.all.iter().filter(|it| *it.signature_alg_id() == *method);
        let has_signed = |issuer: Certificate| {
            issuer.tbs_certificate().subject() == contents.issuer()
                && (is_authority(&issuer) || is_version_1(&issuer))
                && verify_signature(&issuer, algorithms.clone(), &signed, leaf.signature().raw_bytes())
                    .is_ok()
        };
        let is_signed = self.trusted.iter().filter_map(|it| parse(it).ok()).any(has_signed);
        if is_signed { Ok(()) } else { Err(CertificateError::UnknownIssuer.into()) }
    }

    /// rustls' own check of a handshake cannot read a certificate of version 1.
    fn verify_handshake(
        &self,
        message: &[u8],
        signer: &Certificate,
        signed: &DigitallySignedStruct,
    ) -> TlsResult<HandshakeSignatureValid> {
        let of_scheme = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        verify_signature(signer, of_scheme.flat_map(|(_, all)| *all), message, signed.signature())?;
        Ok(HandshakeSignatureValid::assertion())
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        encoded: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> TlsResult<ServerCertVerified> {
        let (leaf, strict) = (parse(encoded).ok(), ParsedCertificate::try_from(encoded));
        match &leaf {
            Some(leaf) if is_version_1(leaf) || is_authority(leaf) || self.trusted.contains(encoded) => {
                self.verify_directly(encoded, leaf, now)?
            }
            _ => {
                let (strict, algorithms) = (strict.as_ref().map_err(Clone::clone)?, self.algorithms.all);
                verify_server_cert_signed_by_trust_anchor(strict, &self.roots, chain, now, algorithms)?
            }
        }
        if !leaf.is_some_and(|leaf| has_common_name(&leaf, name)) {
            verify_server_name(&strict.map_err(|_| CertificateError::NotValidForName)?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        encoded: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> TlsResult<HandshakeSignatureValid> {
        match parse(encoded) {
            Ok(signer) if is_version_1(&signer) => self.verify_handshake(message, &signer, signed),
            _ => rustls::crypto::verify_tls12_signature(message, encoded, signed, &self.algorithms),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        encoded: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> TlsResult<HandshakeSignatureValid> {
        match parse(encoded) {
            Ok(signer) if is_version_1(&signer) => {
                let key = signer.tbs_certificate().subject_public_key_info().to_der().map_err(damaged)?;
                verify_tls13_signature_with_raw_key(message, &key.into(), signed, &self.algorithms)
            }
            _ => rustls::crypto::verify_tls13_signature(message, encoded, signed, &self.algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn parse(encoded: &CertificateDer) -> TlsResult<Certificate> {
    Certificate::from_der(encoded).map_err(damaged)
}

fn damaged(_: x509_cert::der::Error) -> rustls::Error {
    CertificateError::BadEncoding.into()
}

fn is_version_1(certificate: &Certificate) -> bool {
    certificate.tbs_certificate().version() == Version::V1
}

fn is_authority(certificate: &Certificate) -> bool {
    matches!(certificate.tbs_certificate().get_extension(), Ok(Some((_, BasicConstraints { ca: true, .. }))))
}

/// An algorithm's identifier without the tag and length around it, as rustls spells it.
fn value_of(identifier: &x509_cert::AlgorithmIdentifier) -> TlsResult<Vec<u8>> {
    Ok(x509_cert::der::Any::encode_from(identifier).map_err(damaged)?.value().into())
}

fn verify_signature<'a>(
    signer: &Certificate,
    algorithms: impl Iterator<Item = &'a &'static dyn SignatureVerificationAlgorithm>,
    message: &[u8],
    signature: &[u8],
) -> TlsResult {
    let key = signer.tbs_certificate().subject_public_key_info();
    let kind = value_of(&key.algorithm)?;
    let is_valid = algorithms
        .filter(|it| *it.public_key_alg_id() == *kind)
        .any(|it| it.verify_signature(key.subject_public_key.raw_bytes(), message, signature).is_ok());
    if is_valid { Ok(()) } else { Err(CertificateError::BadSignature.into()) }
}

/// As in Java, only the last common name counts, and only if no alternative name is a DNS name.
fn has_common_name(certificate: &Certificate, name: &ServerName) -> bool {
    let contents = certificate.tbs_certificate();
    let counts = contents.get_extension::<SubjectAltName>().is_ok_and(|found| {
        !found.iter().flat_map(|(_, names)| &names.0).any(|it| matches!(it, GeneralName::DnsName(_)))
    });
    let common = contents.subject().iter().filter(|it| it.oid == x509_cert::der::oid::db::rfc4519::CN).last();
    let common = common.and_then(|it| x509_cert::ext::pkix::name::DirectoryString::try_from(&it.value).ok());
    let Some(common) = common.filter(|_| counts) else { return false };
    let (common, host) = (common.value(), name.to_str());
    match (common.strip_prefix("*."), host.split_once('.'), name) {
        (Some(domain), Some((_, own)), ServerName::DnsName(_)) => domain.eq_ignore_ascii_case(own),
        _ => common.eq_ignore_ascii_case(&host),
    }
}
