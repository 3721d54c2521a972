//! The JSON dialect of Apache's bodies and files: integer keys are bare, and a key may be a whole object.

mod read;
mod write;

pub use read::{JsonError, from_slice, object_keys};
pub use write::{array, object, object_keyed_map, to_strict_vec, to_vec, to_vec_pretty};
