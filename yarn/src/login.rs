//! The user that a client acts as, and the proof: none, a Kerberos ticket, or a workflow scheduler's tokens.

use std::path::PathBuf;
use std::time::SystemTime;
use std::{env, fmt};

use newt_yarn_xml::Settings;

use crate::credentials::{FILE_VARIABLE, Token};
use crate::kerberos::{Kerberos, short_name};
use crate::token::{self, Delegation};
use crate::{Credentials, Error, Result, environment, ipc};

const PROXY_VARIABLE: &str = "HADOOP_PROXY_USER";

/// The user who owns a client's files and applications. It displays as the name and its proof.
#[derive(Clone, Debug)]
pub struct Login {
    user: String,
    /// `None` if a token file names a user for whom no ticket can act.
    kerberos: Option<Kerberos>,
    /// The ticket's owner, if the user is a proxy user.
    real_user: Option<String>,
    file: Option<TokenFile>,
    is_secure: bool,
}

/// The file of `HADOOP_TOKEN_FILE_LOCATION`, with at least one HDFS token.
#[derive(Clone, Debug)]
struct TokenFile {
    path: PathBuf,
    credentials: Credentials,
    owner: String,
}

impl Login {
    /// A login as `user`, by name alone or by the ticket that the settings lead to. Variables are ignored.
    pub fn named(settings: &Settings, user: &str) -> Login {
        let (kerberos, is_secure) = (Some(Kerberos::new(settings)), settings.is_secure());
        Login { user: user.into(), kerberos, real_user: None, file: None, is_secure }
    }

    /// The login that Hadoop's own commands would use. `None` means the user's account on this machine.
    ///
    /// Without Kerberos that is `HADOOP_PROXY_USER`, or else `HADOOP_USER_NAME`. Under Kerberos it is the
    /// owner of the HDFS tokens in `HADOOP_TOKEN_FILE_LOCATION`, unless the settings name a keytab. Otherwise
    /// it is the owner of the ticket, who acts for `HADOOP_PROXY_USER` if that is set.
    pub fn from_environment(settings: &Settings) -> Result<Option<Login>> {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let proxied = variable(PROXY_VARIABLE);
        if !settings.is_secure() {
            return Ok(proxied.or(variable("HADOOP_USER_NAME")).map(|user| Login::named(settings, &user)));
        }
        // Hadoop ignores an empty name, but hadoop-native would send it, and the NameNode would hang up.
        if env::var_os(PROXY_VARIABLE).is_some_and(|name| name.is_empty())
            && !environment::remove_var(PROXY_VARIABLE)
        {
            return Err(Error::Credentials(format!("{PROXY_VARIABLE} is set but empty: unset it")));
        }
        let kerberos = Kerberos::new(settings);
        let renamed = |name: String| settings.get_trimmed("newt.user").map_or(name, Into::into);
        let path = variable(FILE_VARIABLE).filter(|_| settings.keytab_login().is_none());
        let (file, holder) = match (path.map(|path| TokenFile::read(path.into())), kerberos.user()) {
            (Some(Ok(file)), holder) => (Some(file), holder.ok()),
            (_, Ok(holder)) => (None, Some(holder)),
            (Some(Err(error)), Err(_)) | (None, Err(error)) => return Err(error),
        };
        let owner = file.as_ref().map(|file| short_name(&file.owner).to_owned());
        if let (Some(TokenFile { path, .. }), Some(owner), Some(proxied)) = (&file, &owner, &proxied)
            && owner != short_name(proxied)
        {
            return Err(Error::Credentials(format!(
                "{PROXY_VARIABLE} is {proxied}, but the tokens in {} are {owner}'s, and a token cannot act for \
                 another user: unset {PROXY_VARIABLE} or {FILE_VARIABLE}",
                path.display()
            )));
        }
        let can_act = holder.is_some() && (proxied.is_some() || owner.is_none() || owner == holder);
        let (user, real_user) = match proxied {
            Some(proxied) => (short_name(&proxied).into(), holder.map(renamed)),
            None => (renamed(owner.or(holder).unwrap_or_default()), None),
        };
        Ok(Some(Login { user, kerberos: can_act.then_some(kerberos), real_user, file, is_secure: true }))
    }

    /// The user's name.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// The owner of the ticket that acts for `HADOOP_PROXY_USER`.
    pub fn real_user(&self) -> Option<&str> {
        self.real_user.as_deref()
    }

    /// Copies the token file's token for `hdfs://authority` to `job`, and returns whether there was one.
    ///
    /// Fails if the file has no such token and there is no Kerberos ticket with which to get one.
    pub fn copy_hdfs_token(
        &self,
        settings: &Settings,
        authority: &str,
        job: &mut Credentials,
    ) -> Result<bool> {
        let Some(file) = &self.file else { return Ok(false) };
        let services = hdfs_services(settings, authority)?;
        let is_for_it = |token: &&Token| services.iter().any(|service| token.covers_service(service));
        let Some(found) = file.credentials.of_kind(token::HDFS).find(is_for_it) else {
            let missing = || file.lacks(&format!("{} for hdfs://{authority}", token::HDFS));
            return self.kerberos.as_ref().map(|_| false).ok_or_else(missing);
        };
        for service in services {
            let mut copy = found.clone();
            copy.set_service(service);
            job.add_token(copy);
        }
        job.is_borrowed = true;
        Ok(true)
    }

    /// The token to show to the ResourceManager's web server. `None` means that a name or a ticket will do.
    pub(crate) fn resource_manager_token(&self, settings: &Settings) -> Result<Option<&Token>> {
        let Some(file) = &self.file else { return Ok(None) };
        let mut hosts = Vec::new();
        for manager in settings.resource_managers()? {
            let resolved = token_service(settings, &format!("{}:0", manager.host()))?;
            hosts.extend([format!("{}:", manager.host()), resolved.trim_end_matches('0').into()]);
        }
        let is_for_it = |token: &&Token| {
            token.service().split(',').any(|address| hosts.iter().any(|host| address.starts_with(host)))
        };
        // One that was fetched over REST names no service.
        let mut tokens = file.credentials.of_kind(token::RESOURCE_MANAGER);
        match tokens.clone().find(is_for_it).or(tokens.next()) {
            None if self.kerberos.is_none() => Err(file.lacks(token::RESOURCE_MANAGER)),
            found => Ok(found),
        }
    }

    /// The source of a ticket for `peer`, which has asked for one.
    pub(crate) fn kerberos(&self, peer: &str) -> Result<&Kerberos> {
        self.kerberos.as_ref().ok_or_else(|| {
            Error::Kerberos(format!("{peer} takes no token in place of a ticket of {}: run kinit", self.user))
        })
    }

    /// Whether a token or a proxy user is involved, so that YARN and HDFS might see different users.
    pub(crate) fn is_delegated(&self) -> bool {
        self.real_user.is_some() || self.file.is_some()
    }
}

impl fmt::Display for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let user = &self.user;
        match (&self.file, &self.real_user) {
            _ if !self.is_secure => write!(f, "{user}, whom this cluster takes at their word"),
            (Some(file), _) => write!(f, "{user}, with the tokens in {}", file.path.display()),
            (None, Some(real)) => write!(f, "{user} ({PROXY_VARIABLE}), with a ticket of {real}"),
            (None, None) => write!(f, "{user}, with a ticket of their own"),
        }
    }
}

impl TokenFile {
    fn read(path: PathBuf) -> Result<TokenFile> {
        let mut file = TokenFile { credentials: Credentials::from_file(&path)?, path, owner: String::new() };
        let all = file.credentials.tokens().iter().filter_map(Delegation::of);
        let Some(last) = all.max_by_key(|delegation| delegation.expiry) else {
            return Err(file.lacks(token::HDFS));
        };
        if last.expiry <= SystemTime::now() {
            return Err(file.lacks(&format!("{} that has not expired", token::HDFS)));
        }
        file.owner = last.owner;
        Ok(file)
    }

    fn lacks(&self, what: &str) -> Error {
        Error::Credentials(format!(
            "the token file {} ({FILE_VARIABLE}) has no {what}, and there is no Kerberos ticket of its user: have \
             the scheduler add that token, or run kinit",
            self.path.display()
        ))
    }
}

/// The names under which Hadoop's clients look for the token of `hdfs://authority`.
fn hdfs_services(settings: &Settings, authority: &str) -> Result<Vec<String>> {
    let name = settings.without_ignored_port(authority);
    if settings.is_name_service(name) {
        return Ok(vec![format!("ha-hdfs:{name}")]);
    }
    let address = settings.single_name_node(authority);
    Ok(vec![token_service(settings, &address)?, address])
}

/// An address as Java writes it in a token.
fn token_service(settings: &Settings, address: &str) -> Result<String> {
    const KEY: &str = "hadoop.security.token.service.use_ip";
    Ok(ipc::configuration(KEY, settings.get_trimmed(KEY).unwrap_or("true"))?.token_service(address))
}
