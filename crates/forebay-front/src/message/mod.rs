//! The parts of requests and replies that several stages need.

pub(crate) mod body;
pub(crate) mod coding;
pub(crate) mod conditions;
pub(crate) mod file;
pub(crate) mod headers;
pub(crate) mod host;
pub(crate) mod path;
pub(crate) mod peer;
pub(crate) mod read_ahead;
pub(crate) mod refusal;
pub(crate) mod response;
