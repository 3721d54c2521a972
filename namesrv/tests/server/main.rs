//! A nameserver over real sockets on loopback.

mod connections;
mod kv;
mod listeners;
mod routes;
mod support;
mod warm_up;
