//! The official clients against real nameserver and broker processes.

#![allow(clippy::unwrap_used, reason = "a panic is how a test and its helpers fail")]

/// Makes one test for each official client from an `async fn(Sdk)`.
macro_rules! with_every_client {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn java4() {
                super::$test(gantry_tests::Sdk::Java4).await;
            }

            #[tokio::test]
            async fn java5() {
                super::$test(gantry_tests::Sdk::Java5).await;
            }

            #[tokio::test]
            async fn go() {
                super::$test(gantry_tests::Sdk::Go).await;
            }
        }
    )*};
}

mod acl;
mod bad_input;
mod bench;
mod command;
mod delays;
mod dev;
mod exposure;
mod filters;
mod groups;
mod grpc;
mod housekeeping;
mod impossible;
mod ledger;
mod metrics;
mod moving;
mod nameserver;
mod pop;
mod pulling;
mod queries;
mod recovery;
mod relaying;
mod releases;
mod reloading;
mod replication;
mod replication_damage;
mod replication_elected;
mod replication_orders;
mod replies;
mod retention;
mod retries;
mod scaling;
mod scenes;
mod sending;
mod takeover;
mod tools;
mod topics;
mod traces;
mod transactions;
