//! Works out the user's identity and the Hadoop cluster's settings, from options and environment variables.

use std::env;
use std::path::{self, PathBuf};

use newt_jobdir::Assignment;
use newt_protocol::{LaunchSpec, Platform};
use newt_storage::{Bare, Location, Storage};
use newt_yarn::Login;
use newt_yarn_xml::Settings;

use crate::cli::options::GeneralOptions;
use crate::error::{ClientError, Result};

pub(crate) struct Environment {
    pub settings: Option<Settings>,
    pub user: String,
    pub storage: Storage,
    /// The credentials with which the user authenticates to the cluster.
    pub login: Login,
}

impl Environment {
    /// The environment for a command that needs a cluster. It is an error if none is configured.
    pub fn with_cluster(general: &GeneralOptions) -> Result<Environment> {
        Environment::new(Some(settings(general)?))
    }

    /// The environment for a job. A local job reads Hadoop's settings only if they exist and one of `paths`
    /// is on HDFS.
    pub fn for_job<'a>(
        platform: Platform,
        general: &GeneralOptions,
        paths: impl IntoIterator<Item = &'a String>,
    ) -> Result<Environment> {
        let is_remote =
            |path: &String| ["hdfs:/", "viewfs:/"].iter().any(|it| path.to_lowercase().contains(it));
        if platform == Platform::Yarn || (conf_dir(general).is_some() && paths.into_iter().any(is_remote)) {
            return Environment::with_cluster(general);
        }
        Environment::new(None)
    }

    /// The environment for a local script, whose paths are not known before it runs. A cluster that cannot be used
    /// must not stop a script that does not need it.
    pub fn for_script(general: &GeneralOptions) -> Result<Environment> {
        Environment::with_cluster(general).or_else(|_| Environment::new(None))
    }

    /// Gives a local script the cluster's settings, if its options have not called for them already.
    pub fn widened_for(self, launch: &LaunchSpec, general: &GeneralOptions) -> Result<Environment> {
        if launch.script.is_some() && self.settings.is_none() {
            Environment::for_script(general)
        } else {
            Ok(self)
        }
    }

    fn new(settings: Option<Settings>) -> Result<Environment> {
        let login = settings.as_ref().map(Login::from_environment).transpose()?.flatten();
        let named = login.as_ref().map(|login| login.user().into()).or_else(|| variable("HADOOP_USER_NAME"));
        let user = match (named, whoami::username()) {
            (Some(user), _) | (None, Ok(user)) => user,
            // A container's account may have no name, and a local job needs none.
            (None, Err(_)) if settings.is_none() => String::new(),
            (None, Err(error)) => {
                let message = format!("cannot tell who you are ({error}): set HADOOP_USER_NAME");
                return Err(ClientError::Refused(message));
            }
        };
        let login = login.unwrap_or_else(|| Login::named(&settings.clone().unwrap_or_default(), &user));
        Ok(Environment { storage: Storage::new(settings.clone(), &user), settings, user, login })
    }

    /// The default parent of local jobs' directories.
    pub fn local_jobs(&self) -> Result<Location> {
        let state = dirs::state_dir().or_else(dirs::data_local_dir).unwrap_or_else(env::temp_dir);
        Ok(self.storage.resolve(&state.join("newt/jobs").to_string_lossy(), Bare::Local)?)
    }

    /// Whether the cluster encrypts its own traffic.
    pub fn wants_privacy(&self) -> bool {
        self.settings.as_ref().is_some_and(|settings| {
            let lists =
                ["hadoop.rpc.protection", "dfs.data.transfer.protection"].map(|key| settings.get_list(key));
            settings.has_value("dfs.encrypt.data.transfer", "true")
                || lists.concat().iter().any(|it| it.eq_ignore_ascii_case("privacy"))
        })
    }

    /// What a job's processes need to find its directory.
    pub fn assignment(&self, job_dir: &Location) -> Assignment {
        let mut settings = self.settings.clone();
        // A local worker with shipped files has another working directory.
        if let Some(settings) = &mut settings
            && let Some(keytab) = settings.get_trimmed("newt.keytab").and_then(|it| path::absolute(it).ok())
            && keytab.is_file()
        {
            settings.set("newt.keytab", &keytab.to_string_lossy());
        }
        Assignment { job_dir: job_dir.clone(), settings, user: self.user.clone() }
    }
}

/// The cluster's settings, with the user's overrides.
pub(crate) fn settings(general: &GeneralOptions) -> Result<Settings> {
    let directory = conf_dir(general).ok_or_else(|| {
        let hint = "set HADOOP_CONF_DIR or --conf-dir to the directory with the cluster's yarn-site.xml";
        ClientError::Refused(format!("no Hadoop cluster is configured: {hint}"))
    })?;
    let settings = Settings::load(&directory, &general.overrides())?;
    if settings.get_trimmed("newt.principal").is_some() != settings.get_trimmed("newt.keytab").is_some() {
        return Err(ClientError::Usage("--principal and --keytab go together".into()));
    }
    Ok(settings)
}

pub(crate) fn conf_dir(general: &GeneralOptions) -> Option<PathBuf> {
    let in_distribution = || Some(PathBuf::from(variable("HADOOP_HOME")?).join("etc/hadoop"));
    let named = || ["HADOOP_CONF_DIR", "YARN_CONF_DIR"].into_iter().find_map(variable).map(PathBuf::from);
    general.conf_dir.clone().or_else(named).or_else(in_distribution)
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
