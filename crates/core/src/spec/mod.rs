//! What users write: profiles, scenarios and suites, and what they may name.

pub mod env_file;
pub mod mcp;
pub mod permission;
pub mod presets;
pub mod profile;
pub mod provider;
pub mod scenario;
pub mod schemas;
pub mod script;
pub mod staging;
pub mod suite;
