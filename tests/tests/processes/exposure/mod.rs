//! TLS, listeners and limits.
