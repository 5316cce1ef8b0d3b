//! The NameNode calls that hdfs-native lacks, or from whose answers it drops fields that NEWT needs.

use hadoop_native::proto::common::TokenProto;
use hadoop_native::security::user::Token;

use super::messages::*;
use super::name_node::NameNode;
use crate::error::FsError;
use crate::file_system::FsResult;

/// The action in `SafeModeActionProto` that only reads the state.
const GET_SAFE_MODE: u64 = 3;

impl NameNode {
    /// What is at a path, if anything.
    pub async fn status(&self, path: &str) -> FsResult<Option<FileStatus>> {
        self.look_up("getFileInfo", path).await
    }

    /// Like [`status`](Self::status), with a file's blocks but without the tokens to read them.
    pub async fn located_status(&self, path: &str) -> FsResult<Option<FileStatus>> {
        self.look_up("getLocatedFileInfo", path).await
    }

    async fn look_up(&self, method: &str, path: &str) -> FsResult<Option<FileStatus>> {
        // No HDFS name holds a colon, and the NameNode calls such a path invalid rather than missing.
        if path.contains(':') {
            return Ok(None);
        }
        match self.call::<Wrapped<FileStatus>>(method, &Text::from(path)).await.map_err(FsError::from) {
            Err(FsError::NotFound) => Ok(None),
            outcome => Ok(outcome?.inner),
        }
    }

    /// One page of a directory's entries with their blocks, from the first name past `after`. A file lists as
    /// one entry with an empty name.
    pub async fn listing(&self, path: &str, after: &[u8]) -> FsResult<Listing> {
        let request =
            ListingRequest { path: path.to_owned(), after: after.to_owned(), wants_locations: true };
        self.call::<Wrapped<Listing>>("getListing", &request).await?.inner.ok_or(FsError::NotFound)
    }

    /// All blocks of a file, with the tokens to read them. The call needs the permission to read the file.
    pub async fn blocks(&self, path: &str) -> FsResult<LocatedBlocks> {
        let request = LocationsRequest { path: path.to_owned(), offset: 0, length: i64::MAX as u64 };
        self.call::<Wrapped<LocatedBlocks>>("getBlockLocations", &request)
            .await?
            .inner
            .ok_or(FsError::NotFound)
    }

    /// Moves the file or directory that has the id `id`, and finds out what happened if the reply is lost.
    pub async fn rename(&self, request: &RenameRequest, id: u64) -> FsResult<()> {
        let send = async || self.call::<()>("rename2", request).await.map_err(FsError::from);
        let is_at =
            async |path| Ok::<_, FsError>(self.status(path).await?.is_some_and(|status| status.id == id));
        let outcome = match send().await {
            Err(FsError::Unavailable(_)) if is_at(&request.from).await? => send().await,
            outcome @ Err(FsError::Unavailable(_)) => outcome,
            outcome => return outcome,
        };
        if outcome.is_err() && is_at(&request.to).await? { Ok(()) } else { outcome }
    }

    pub async fn server_defaults(&self) -> FsResult<ServerDefaults> {
        Ok(self.call::<Wrapped<ServerDefaults>>("getServerDefaults", &()).await?.inner.unwrap_or_default())
    }

    /// The encryption zone of a path that exists and has this status.
    pub async fn zone(&self, path: &str, status: &FileStatus) -> FsResult<Option<EncryptionZone>> {
        // The call needs the permission to read the path, so it is made only if there is a zone.
        if !status.is_encrypted() {
            return Ok(None);
        }
        Ok(self.call::<Wrapped<EncryptionZone>>("getEZForPath", &Text::from(path)).await?.inner)
    }

    pub async fn space(&self) -> FsResult<Space> {
        Ok(self.call("getFsStats", &()).await?)
    }

    pub async fn is_in_safe_mode(&self) -> FsResult<bool> {
        Ok(self.call::<Number>("setSafeMode", &Number { number: GET_SAFE_MODE }).await?.number != 0)
    }

    /// Gets a new delegation token, and returns a copy for each service name under which clients look for it.
    pub async fn delegation_token(&self, renewer: &str) -> FsResult<Vec<Token>> {
        let response: Wrapped<TokenProto> = self.call("getDelegationToken", &Text::from(renewer)).await?;
        let token = response.inner.ok_or_else(|| FsError::failed("the NameNode gave none"))?;
        let named = |service| Token::from(TokenProto { service, ..token.clone() });
        Ok(self.token_services().await.into_iter().map(named).collect())
    }
}
