//! A nameserver over real sockets on loopback.

mod connections;
mod kv;
mod routes;
mod support;
mod warm_up;
