//! The commit log, its consume queues, recovery and retention.
