//! Who the user is, and which Hadoop cluster they mean.

use std::env;
use std::path::PathBuf;

use newt_jobdir::Assignment;
use newt_storage::{Bare, Location, Storage};
use newt_yarn::Login;
use newt_yarn_xml::Settings;

use crate::cli::options::General;
use crate::error::{ClientError, Result};

pub(crate) struct Environment {
    pub settings: Option<Settings>,
    pub user: String,
    pub storage: Storage,
    /// The user's proof for the cluster.
    pub login: Login,
}

impl Environment {
    /// Reads Hadoop's settings, which must exist.
    pub fn with_cluster(general: &General) -> Result<Environment> {
        Environment::new(Some(settings(general)?))
    }

    /// For a local job, which reads Hadoop's settings only if there are some and one of `paths` needs them.
    pub fn local<'a>(general: &General, mut paths: impl Iterator<Item = &'a String>) -> Result<Environment> {
        if conf_dir(general).is_some()
            && paths
                .any(|path| ["hdfs:/", "viewfs:/"].iter().any(|scheme| path.to_lowercase().contains(scheme)))
        {
            return Environment::with_cluster(general);
        }
        Environment::new(None)
    }

    fn new(settings: Option<Settings>) -> Result<Environment> {
        let login = settings.as_ref().map(Login::from_environment).transpose()?.flatten();
        let named = login.as_ref().map(|login| login.user().into()).or_else(|| variable("HADOOP_USER_NAME"));
        let user = match (named, whoami::username()) {
            (Some(user), _) | (None, Ok(user)) => user,
            // A container's account may have no name, and a local job needs none.
            (None, Err(_)) if settings.is_none() => String::new(),
            (None, Err(error)) => {
                return Err(ClientError::Refused(format!(
                    "cannot tell who you are ({error}): set HADOOP_USER_NAME"
                )));
            }
        };
        let login = login.unwrap_or_else(|| Login::named(&settings.clone().unwrap_or_default(), &user));
        Ok(Environment { storage: Storage::new(settings.clone(), &user), settings, user, login })
    }

    /// Where the job directories of local jobs go.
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
        Assignment { job_dir: job_dir.clone(), settings: self.settings.clone(), user: self.user.clone() }
    }
}

/// The cluster's settings, with the user's overrides.
pub(crate) fn settings(general: &General) -> Result<Settings> {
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

pub(crate) fn conf_dir(general: &General) -> Option<PathBuf> {
    let in_distribution = || Some(PathBuf::from(variable("HADOOP_HOME")?).join("etc/hadoop"));
    let named = || ["HADOOP_CONF_DIR", "YARN_CONF_DIR"].into_iter().find_map(variable).map(PathBuf::from);
    general.conf_dir.clone().or_else(named).or_else(in_distribution)
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
