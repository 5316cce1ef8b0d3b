//! Hadoop's `*-site.xml` files, resolved to plain cluster settings.
//!
//! [`Settings::load`] follows Hadoop's rules: later values win unless an earlier one is `final`,
//! `xi:include` splices files in, and `${name}` and `${env.NAME}` are expanded. The result needs no
//! files, so it can travel to containers.

mod defaults;
mod document;
mod error;
mod name_node;
mod resource_manager;
mod settings;
mod variables;

pub use error::Error;
pub use resource_manager::ResourceManager;
pub use settings::Settings;
