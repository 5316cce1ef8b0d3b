//! The NameNode's calls that hdfs-native lacks, or whose answers it shortens.

use hadoop_native::proto::common::TokenProto;
use hadoop_native::security::user::Token;

use super::messages::*;
use super::name_node::NameNode;
use crate::error::Fault;
use crate::file_system::Outcome;

/// In `SafeModeActionProto`.
const GET_SAFE_MODE: u64 = 3;

impl NameNode {
    /// What is at a path, if anything.
    pub async fn status(&self, path: &str) -> Outcome<Option<FileStatus>> {
        self.look_up("getFileInfo", path).await
    }

    /// Like [`status`](Self::status), with a file's blocks but without the tokens to read them.
    pub async fn located_status(&self, path: &str) -> Outcome<Option<FileStatus>> {
        self.look_up("getLocatedFileInfo", path).await
    }

    async fn look_up(&self, method: &str, path: &str) -> Outcome<Option<FileStatus>> {
        // No HDFS name holds a colon, and the NameNode calls such a path invalid rather than missing.
        if path.contains(':') {
            return Ok(None);
        }
        match self.call::<Wrapped<FileStatus>>(method, &Text::from(path)).await.map_err(Fault::from) {
            Err(Fault::NotFound) => Ok(None),
            outcome => Ok(outcome?.inner),
        }
    }

    /// Some entries of a directory with their blocks, from the first name past `after`. A file lists as one
    /// entry with an empty name.
    pub async fn listing(&self, path: &str, after: &[u8]) -> Outcome<Listing> {
        let request =
            ListingRequest { path: path.to_owned(), after: after.to_owned(), wants_locations: true };
        self.call::<Wrapped<Listing>>("getListing", &request).await?.inner.ok_or(Fault::NotFound)
    }

    /// All blocks of a file, for one who may read it.
    pub async fn blocks(&self, path: &str) -> Outcome<LocatedBlocks> {
        let request = LocationsRequest { path: path.to_owned(), offset: 0, length: i64::MAX as u64 };
        self.call::<Wrapped<LocatedBlocks>>("getBlockLocations", &request).await?.inner.ok_or(Fault::NotFound)
    }

    /// Moves the file or directory that has the id `id`, and finds out what happened if the reply is lost.
    pub async fn rename(&self, request: &RenameRequest, id: u64) -> Outcome<()> {
        let send = async || self.call::<()>("rename2", request).await.map_err(Fault::from);
        let is_at =
            async |path| Ok::<_, Fault>(self.status(path).await?.is_some_and(|status| status.id == id));
        let outcome = match send().await {
            Err(Fault::Unavailable(_)) if is_at(&request.from).await? => send().await,
            outcome @ Err(Fault::Unavailable(_)) => outcome,
            outcome => return outcome,
        };
        if outcome.is_err() && is_at(&request.to).await? { Ok(()) } else { outcome }
    }

    pub async fn server_defaults(&self) -> Outcome<ServerDefaults> {
        Ok(self.call::<Wrapped<ServerDefaults>>("getServerDefaults", &()).await?.inner.unwrap_or_default())
    }

    /// The encryption zone of a path that exists and has this status.
    pub async fn zone(&self, path: &str, status: &FileStatus) -> Outcome<Option<EncryptionZone>> {
        // Asking needs the right to read the path.
        if !status.is_encrypted() {
            return Ok(None);
        }
        Ok(self.call::<Wrapped<EncryptionZone>>("getEZForPath", &Text::from(path)).await?.inner)
    }

    pub async fn space(&self) -> Outcome<Space> {
        Ok(self.call("getFsStats", &()).await?)
    }

    pub async fn is_in_safe_mode(&self) -> Outcome<bool> {
        Ok(self.call::<Number>("setSafeMode", &Number { number: GET_SAFE_MODE }).await?.number != 0)
    }

    /// One new token, under each of its names.
    pub async fn delegation_token(&self, renewer: &str) -> Outcome<Vec<Token>> {
        let response: Wrapped<TokenProto> = self.call("getDelegationToken", &Text::from(renewer)).await?;
        let token = response.inner.ok_or_else(|| Fault::failed("the NameNode gave none"))?;
        let named = |service| Token::from(TokenProto { service, ..token.clone() });
        Ok(self.token_services().await.into_iter().map(named).collect())
    }
}
