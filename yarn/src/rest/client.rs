//! The REST client, and how its requests reach whichever ResourceManager is active.

use newt_yarn_xml::Settings;
use parking_lot::Mutex;
use reqwest::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::http::{Http, Reply, Request};
use crate::retry::first_success;
use crate::{Error, Login, Result};

/// Submits, follows and kills applications as one user.
///
/// The client finds the active ResourceManager but does not wait for one: with none, a call fails with a
/// [transient](Error::is_transient) error. Every call is safe to repeat.
#[derive(Debug)]
pub struct RestClient {
    pub(super) http: Http,
    pub(crate) settings: Settings,
    /// The URL of the ResourceManager that was last found active.
    active: Mutex<Option<String>>,
}

impl RestClient {
    /// Makes a client for [`Login::named`] without connecting.
    pub fn new(settings: &Settings, user: &str) -> Result<RestClient> {
        RestClient::with_login(settings, Login::named(settings, user))
    }

    /// Makes a client without connecting. It fails if the login has no proof for the ResourceManager.
    pub fn with_login(settings: &Settings, login: Login) -> Result<RestClient> {
        Ok(RestClient {
            http: Http::new(settings, login)?,
            settings: settings.clone(),
            active: Mutex::default(),
        })
    }

    /// Checks that YARN sees the login's user: a server may ignore `doAs`, or a token file mix two users.
    pub(super) async fn check_caller(&self) -> Result<()> {
        let Http { login, token, .. } = &self.http;
        if !login.is_delegated() {
            return Ok(());
        }
        let body = self.get("userinfo").await?;
        let remedy = match token {
            Some(_) => "the tokens in HADOOP_TOKEN_FILE_LOCATION must be one user's",
            None => {
                "unset HADOOP_PROXY_USER, or have an operator set \
                 yarn.resourcemanager.webapp.delegation-token-auth-filter.enabled to true"
            }
        };
        match body.get("clusterUserInfo").unwrap_or(&body)["requestedUser"].as_str().unwrap_or("nobody") {
            caller if caller == login.user() => Ok(()),
            caller => Err(Error::WrongCaller { user: login.user().into(), caller: caller.into(), remedy }),
        }
    }

    /// The JSON at a path of the API.
    pub(super) async fn get(&self, path: &str) -> Result<Value> {
        self.send(&Request::new(Method::GET, path)).await?.json()
    }

    /// The list at `path`, which comes as `{path: {item: [...]}}`.
    pub(super) async fn list<T>(&self, path: &str, item: &str, query: &[(&str, &str)]) -> Result<Vec<T>>
    where
        T: DeserializeOwned,
    {
        let reply = self.send(&Request { query, ..Request::new(Method::GET, path) }).await?;
        let malformed = |error: serde_json::Error| Error::protocol(&reply.peer, error);
        // An empty list is `null` or `{}`. Anything else is an error, since `clean` deletes what the list lacks.
        let wrapper = Option::<Map<_, _>>::deserialize(&reply.json::<Value>()?[path]).map_err(malformed)?;
        items(&Value::from(wrapper)[item])
            .iter()
            .map(|item| T::deserialize(item).map_err(malformed))
            .collect()
    }

    /// Sends a request, which must be safe to repeat, and fails over to another ResourceManager if needed.
    pub(super) async fn send(&self, request: &Request<'_>) -> Result<Reply> {
        if let [only] = self.http.managers.as_slice() {
            return self.send_to(only, request).await;
        }
        let remembered = self.active.lock().clone();
        if let Some(url) = remembered {
            match self.send_to(&url, request).await {
                Err(error) if error.is_transient() => *self.active.lock() = None,
                outcome => return outcome,
            }
        }
        let url = self.find_active().await?;
        *self.active.lock() = Some(url.clone());
        self.send_to(url, request).await
    }

    /// The URL of the ResourceManager that requests go to.
    pub(super) async fn active_url(&self) -> Result<String> {
        let remembered = self.active.lock().clone();
        match (self.http.managers.as_slice(), remembered) {
            ([only], _) => Ok(only.clone()),
            (_, Some(url)) => Ok(url),
            (_, None) => self.find_active().await.cloned(),
        }
    }

    /// The URL of the active ResourceManager, found by asking all of them.
    pub(super) async fn find_active(&self) -> Result<&String> {
        first_success(self.http.managers.iter().map(|url| self.probe(url)).collect()).await
    }

    async fn probe<'a>(&self, url: &'a String) -> Result<&'a String> {
        let reply = self.send_to(url, &Request::new(Method::GET, "info")).await?;
        let is_active = reply.json::<Value>()?["clusterInfo"]["haState"] == "ACTIVE";
        if is_active { Ok(url) } else { Err(standby(&reply.peer)) }
    }

    async fn send_to(&self, url: &str, request: &Request<'_>) -> Result<Reply> {
        let reply = self.http.send("ResourceManager", url, request).await?;
        // A standby that knows no active ResourceManager says so in plain text, even with status 200.
        let is_standby = reply.status.is_redirection()
            || reply.body.starts_with(b"This is standby RM")
            || reply.body.starts_with(b"Can not find any active RM");
        if is_standby { Err(standby(&reply.peer)) } else { Ok(reply) }
    }
}

fn standby(peer: &str) -> Error {
    Error::unavailable(peer, "it is starting or on standby, and no other is active")
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of a JSON list. Some Hadoop releases leave out the brackets around a single item.
pub(super) fn items(list: &Value) -> &[Value] {
    match list {
        Value::Array(items) => items,
        Value::Object(_) => std::slice::from_ref(list),
        _ => &[],
    }
}
