//! The roles in which NEWT starts its own executable.

/// What a process does when it is not the user's client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A worker that is a child of a local coordinator.
    LocalWorker,
    /// A worker in a YARN container.
    YarnWorker,
    /// The process that sets up a YARN worker's files and variables, and then becomes that worker.
    YarnBootstrap,
    /// The coordinator of a job on YARN.
    AppMaster,
}

impl Role {
    /// The role that a process's first argument selects.
    pub fn named(argument: &str) -> Option<Role> {
        [Role::LocalWorker, Role::YarnWorker, Role::YarnBootstrap, Role::AppMaster]
            .into_iter()
            .find(|role| role.argument() == argument)
    }

    pub(crate) fn argument(self) -> &'static str {
        match self {
            Role::LocalWorker => "__local-worker",
            Role::YarnWorker => "__yarn-worker",
            Role::YarnBootstrap => "__yarn-bootstrap",
            Role::AppMaster => "__yarn-appmaster",
        }
    }
}
