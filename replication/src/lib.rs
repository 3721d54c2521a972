//! Who leads, what is committed and how a replica catches up, without I/O.
