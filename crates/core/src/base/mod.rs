//! What every other part is built on: text, JSON, YAML, templates, errors, limits and secrets.

pub mod jinja;
pub mod json;
pub mod limits;
pub(crate) mod problem;
pub(crate) mod released;
pub mod secret;
pub mod template;
pub mod text;
pub mod yaml;
