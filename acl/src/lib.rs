//! Users, their signatures and their rights. Nothing here does I/O.

mod account;
mod addresses;
pub mod edit;
mod plain;
mod resource;
mod signature;

pub use account::{Account, InvalidUser};
pub use plain::{PlainAcl, PlainError};
pub use resource::{Kind, Resource};
pub use signature::{ACCESS_KEY, Credentials, GrpcSignature, SIGNATURE, Signed, SigningKey, is_credential};
