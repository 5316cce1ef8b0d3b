//! Gets the HDFS delegation tokens that a job's containers use instead of the user's Kerberos ticket.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use newt_protocol::{JobSpec, unix_time};
use newt_storage::{Bare, Location};
use newt_yarn::Credentials;

use super::{Cluster, base_dir};
use crate::cli::values;
use crate::error::{ClientError, Result};
use crate::outputs;
use crate::terminal::Terminal;

/// How long before its tokens expire a job stops to save a checkpoint. A tenth of their lifetime is used if
/// less.
const DEFAULT_MARGIN: Duration = Duration::from_secs(3600);

impl Cluster {
    /// Gets a token for each HDFS that the job uses, or copies the login's own. Also sets the job's
    /// `token_limit`, so that the job stops before the first token expires.
    pub(super) fn tokens(
        &self,
        spec: &mut JobSpec,
        job_dir: &Location,
        terminal: &Terminal,
    ) -> Result<Credentials> {
        let (Cluster { settings, environment, .. }, mut credentials) = (self, Credentials::default());
        if !settings.is_secure() {
            return Ok(credentials);
        }
        let inputs = spec.inputs.iter().flat_map(|input| &input.files).map(|file| &file.location);
        let paths = inputs.chain(outputs::paths(spec));
        let mut places: Vec<Location> = paths.filter_map(|path| path.parse().ok()).collect();
        places.extend([job_dir.clone(), base_dir(&environment.storage)?]);
        places.extend(self.log_archives());
        for path in settings.get_list("newt.file-systems") {
            places.push(environment.storage.resolve(path, Bare::DefaultFs)?);
        }
        for authority in places.iter().filter_map(Location::authority).collect::<BTreeSet<_>>() {
            if !environment.login.copy_hdfs_token(settings, authority, &mut credentials)? {
                let tokens = environment.storage.delegation_token(authority, &self.renewer()?)?;
                tokens.into_iter().for_each(|token| credentials.add_token(token));
            }
        }
        // NodeManagers do not support proxy users, so the real user needs access to read the logs.
        if let Some(real_user) = environment.login.real_user() {
            let acl = &mut spec.run.scheduling.view_acl;
            *acl = Some(with_user(acl.as_deref().unwrap_or_default(), real_user));
        }
        let Some(expiry) = credentials.hdfs_expiry() else { return Ok(credentials) };
        let life = expiry.duration_since(SystemTime::now()).unwrap_or_default();
        let margin = settings.get_trimmed("newt.token-margin").map(values::time).transpose();
        let margin = margin.map_err(|error| ClientError::Refused(format!("newt.token-margin: {error}")))?;
        let margin = margin.unwrap_or(DEFAULT_MARGIN.min(life / 10));
        if margin >= life {
            let life = humantime::format_duration(Duration::from_secs(life.as_secs()));
            let message = format!("newt.token-margin leaves no time: the tokens last {life}");
            return Err(ClientError::Refused(message));
        }
        let so_far = Duration::try_from_secs_f64(unix_time() - spec.submitted).unwrap_or_default();
        spec.run.token_limit = Some(so_far + life.saturating_sub(margin));
        terminal.say(&format!(
            "the job's HDFS tokens expire at {}; {} before that it stops at a checkpoint, for `resume` to go on with new ones",
            humantime::format_rfc3339_seconds(expiry),
            humantime::format_duration(Duration::from_secs(margin.as_secs()))
        ));
        Ok(credentials)
    }

    /// The principal that renews the tokens, which is the ResourceManager's.
    fn renewer(&self) -> Result<String> {
        const KEY: &str = "yarn.resourcemanager.principal";
        let missing =
            || ClientError::Refused(format!("{KEY} is not set, so HDFS tokens could not be renewed"));
        let managers = self.settings.resource_managers()?;
        let host = managers.first().map(|manager| manager.host().to_lowercase()).unwrap_or_default();
        Ok(self.settings.get_trimmed(KEY).ok_or_else(missing)?.replace("_HOST", &host))
    }
}

/// Adds `user` to an access list of the form `user,user group,group`, unless the list already covers them.
fn with_user(list: &str, user: &str) -> String {
    let users = list.split(' ').next().unwrap_or_default();
    match users {
        _ if list.trim() == "*" || users.split(',').any(|it| it == user) => list.into(),
        "" => format!("{user}{list}"),
        _ => format!("{user},{list}"),
    }
}

#[test]
fn a_user_joins_an_access_list_once() {
    for (list, joined) in [("", "u"), ("*", "*"), (" g", "u g"), ("a,b u", "u,a,b u"), ("a,u g", "a,u g")] {
        assert_eq!(with_user(list, "u"), joined);
    }
}
