//! The client's Kerberos identity, and its SPNEGO login to a web server. Containers have tokens instead.

use base64::prelude::{BASE64_STANDARD, Engine};
use hadoop_native::HadoopError;
use hadoop_native::security::gssapi::SpnegoSession;
use hadoop_native::security::user::User;
use hadoop_native::security::{ClientAuth, KerberosCredentials};
use newt_yarn_xml::Settings;

use crate::{Error, Result};

/// The source of a user's tickets: the ticket cache, or a keytab.
#[derive(Clone, Debug)]
pub(crate) struct Kerberos(KerberosCredentials);

impl Kerberos {
    /// Uses the keytab that the settings name, or else the ticket cache.
    pub fn new(settings: &Settings) -> Kerberos {
        Kerberos(settings.keytab_login().map_or_else(Default::default, |(principal, keytab)| {
            KerberosCredentials {
                principal: Some(principal.into()),
                keytab: Some(keytab.into()),
                cache: Some(format!("MEMORY:newt-{principal}")),
            }
        }))
    }

    /// Finds or gets a ticket, and gives the short name of its owner.
    pub fn user(&self) -> Result<String> {
        let owner = self.session("localhost").map_err(describe).and_then(|_| match &self.0.principal {
            Some(principal) => Ok(short_name(principal).into()),
            None => User::get_user_info(None, true).real_user.ok_or("it has expired".into()),
        });
        owner.map_err(|cause| {
            Error::Kerberos(match self.0.principal.as_ref().zip(self.0.keytab.as_ref()) {
                Some((principal, keytab)) => {
                    format!("the keytab {keytab} gives no ticket for {principal} ({cause})")
                }
                None => format!("you have no ticket ({cause}): run kinit, or give --principal and --keytab"),
            })
        })
    }

    /// Begins to log in to the web server on `host`, and gives the value of the `Authorization` header.
    pub fn negotiate(&self, host: &str) -> Result<(Negotiation, String)> {
        self.user()?;
        let begun = self.session(host).and_then(|mut session| Ok((session.step(None)?, session)));
        let (token, session) = begun.map_err(|error| {
            Error::Kerberos(format!(
                "there is no ticket to be had for HTTP/{host} ({}): the settings must name the daemon's host as \
                 its principal does",
                describe(error)
            ))
        })?;
        Ok((Negotiation(session), format!("Negotiate {}", BASE64_STANDARD.encode(token))))
    }

    /// Creating a session acquires the user's own ticket. `host` is not used until the session's first step.
    fn session(&self, host: &str) -> Result<SpnegoSession, HadoopError> {
        SpnegoSession::with_auth("HTTP", host, Some(ClientAuth::new(self.0.clone())))
    }
}

/// A login that waits for the server's answer.
pub(crate) struct Negotiation(SpnegoSession);

impl Negotiation {
    /// Whether this `WWW-Authenticate` header comes from a server that has the key of the host's principal.
    pub fn is_proved_by(&mut self, header: &[u8]) -> bool {
        let token =
            header.strip_prefix(b"Negotiate ").and_then(|it| BASE64_STANDARD.decode(it.trim_ascii()).ok());
        token.is_some_and(|token| self.0.step(Some(&token)).is_ok()) && self.0.is_complete()
    }
}

/// The name that Hadoop's default rule gives a principal.
pub(crate) fn short_name(principal: &str) -> &str {
    principal.split(['/', '@']).next().unwrap_or_default()
}

fn describe(error: HadoopError) -> String {
    match error {
        // The general status comes first, and the cause after it.
        HadoopError::GSSAPIError(_, _, text) => {
            text.split_once(": ").map_or(&*text, |(_, cause)| cause).into()
        }
        HadoopError::OperationFailed(text) => format!("{text}; install libgssapi-krb5-2, or krb5-libs"),
        error => error.to_string(),
    }
}
