//! Users, their signatures and their rights.

mod signature;

pub use signature::{ACCESS_KEY, Credentials, SIGNATURE, Signed, SigningKey};
