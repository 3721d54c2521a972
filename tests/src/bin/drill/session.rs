//! One cluster, the clients that keep using it, and the course of a round.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use gantry_tests::Sdk;
use gantry_tests::ledger::{Millis, Stream, Traffic, now};
use tokio::time::sleep;

use crate::fault::Fault;
use crate::lab::{Lab, Roles};
use crate::plan::Leg;
use crate::report::{Closing, Round};
use crate::{Arguments, replicas};

/// Longer than the slowest timer of a client: Go's 120 s read deadline, then its 20 s rebalance.
const PATIENCE: Duration = Duration::from_secs(240);

pub struct Session<'a> {
    arguments: &'a Arguments,
    lab: &'a Lab,
    leg: &'a Leg,
    shape: String,
    clients: Vec<Traffic>,
    roles: Roles,
    led_since: Instant,
    /// The end of the last round. Whatever goes wrong between rounds counts for the next.
    measured_to: Millis,
    reported: BTreeSet<String>,
}

impl<'a> Session<'a> {
    pub async fn start(lab: &'a Lab, leg: &'a Leg, arguments: &'a Arguments) -> Self {
        let roles = wait_until_whole(lab).await.unwrap_or_else(|why| panic!("the cluster is not whole: {why}"));
        let [shape, java_address, go_address, endpoint] = lab.describe();
        let rate = f64::from(arguments.rate) / leg.clients.len() as f64;
        let mut clients = Vec::new();
        for &sdk in &leg.clients {
            let address = match sdk {
                Sdk::Java4 | Sdk::Java5 => &java_address,
                Sdk::Go => &go_address,
                Sdk::GrpcJava | Sdk::GrpcPython => &endpoint,
            };
            clients.push(Traffic::start(sdk, address, &roles.master.admin(), rate).await);
        }
        // The clients began with this master's address, so there is nothing to settle.
        let led_since = Instant::now() - Duration::from_secs(arguments.settle);
        let reported = BTreeSet::new();
        let mut session = Self { arguments, lab, leg, shape, clients, roles, led_since, measured_to: 0, reported };
        // Long enough for the JVMs to have compiled their hot code.
        sleep(Duration::from_secs(5)).await;
        assert!(session.wait_for_flow(PATIENCE, true).await, "messages do not flow even without a fault");
        session.measured_to = now();
        session
    }

    pub async fn round(&mut self, fault: Fault) -> Round {
        sleep(Duration::from_secs(self.arguments.settle).saturating_sub(self.led_since.elapsed())).await;
        if self.leg.waits_for_go && !self.arguments.at_once && fault.is_crash() {
            let since = Instant::now();
            // A gRPC client connects only to masters.
            let known_to_slaves = |sdk: &Sdk| match sdk {
                Sdk::Java4 | Sdk::Java5 => 3,
                Sdk::Go => 2,
                Sdk::GrpcJava | Sdk::GrpcPython => 0,
            };
            let consumers = self.leg.clients.iter().map(known_to_slaves).sum();
            while !replicas::know_consumers(&self.roles, consumers).await && since.elapsed() < PATIENCE {
                sleep(Duration::from_millis(500)).await;
            }
        }
        let (before, began, began_at) = (self.roles.clone(), Instant::now(), now());
        let master_age = self.led_since.elapsed().as_secs();

        fault.inject(self.lab, &before);
        sleep(fault.least_duration().saturating_sub(began.elapsed())).await;
        let mut problems = Vec::new();
        if fault.needs_new_master() && !self.wait_for_new_master(&before).await {
            problems.push(format!("{} stayed master", before.master.name));
        }
        if fault.is_survivable() {
            self.wait_for_flow(self.leg.hold.saturating_sub(began.elapsed()), self.leg.waits_for_go).await;
        }
        let undone_at = now();
        fault.undo(&before);

        match wait_until_whole(self.lab).await {
            Ok(roles) => self.roles = roles,
            Err(why) => problems.push(format!("the set did not become whole again: {why}")),
        }
        if !self.wait_for_flow(PATIENCE, self.leg.waits_for_go).await {
            problems.push("messages did not flow again".to_owned());
        }
        let failed_over = self.roles.epoch != before.epoch;
        if failed_over {
            self.led_since = began;
        }
        if problems.is_empty() {
            problems = self.audit(false).await;
        }
        let streams =
            if fault.is_planned() { &[Stream::Sync, Stream::Async, Stream::Ordered][..] } else { &[Stream::Sync] };
        let ended_at = now();
        self.collect().await;
        let window = std::mem::replace(&mut self.measured_to, ended_at)..ended_at;
        let outage = |client: &Traffic| (client.sdk.name().to_owned(), client.ledger.outage(&window, streams));
        Round {
            shape: self.shape.clone(),
            fault: fault.name(),
            began_at,
            undone_at,
            ended_at,
            master_age,
            failed_over,
            clients: self.clients.iter().map(outage).collect(),
            violations: self.news(problems),
            logs: self.lab.logs(began.elapsed().as_secs() + 10),
        }
    }

    /// Reads every message back once more.
    pub async fn finish(mut self) -> Closing {
        let mut problems = Vec::new();
        if self.reported.is_empty() {
            if !self.wait_for_flow(PATIENCE, true).await {
                problems.push("messages did not flow again".to_owned());
            }
            problems.extend(self.audit(true).await);
        }
        let violations = self.news(problems);
        let counts = self.clients.iter().map(|client| client.ledger.counts()).collect();
        let client_logs = self.clients.drain(..).map(|client| (client.sdk.name(), client.log())).collect();
        Closing { violations, counts, client_logs }
    }

    async fn collect(&mut self) {
        for client in &mut self.clients {
            client.collect().await;
        }
    }

    /// Whether `done` came to hold within `limit`.
    async fn wait(&mut self, limit: Duration, done: impl Fn(&[Traffic]) -> bool) -> bool {
        let began = Instant::now();
        loop {
            self.collect().await;
            if done(&self.clients) || began.elapsed() >= limit {
                return done(&self.clients);
            }
            sleep(Duration::from_millis(200)).await;
        }
    }

    async fn wait_for_flow(&mut self, limit: Duration, with_go: bool) -> bool {
        let since = now();
        self.wait(limit, |clients| {
            clients.iter().all(|client| (client.sdk == Sdk::Go && !with_go) || client.ledger.flows_since(since))
        })
        .await
    }

    async fn wait_for_new_master(&self, before: &Roles) -> bool {
        for _ in 0..60 {
            if self.lab.record().is_ok_and(|record| record.epoch > before.epoch) {
                return true;
            }
            sleep(Duration::from_secs(1)).await;
        }
        false
    }

    /// Checks deliveries and the master's queues into the ledgers, and returns how the replicas differ.
    async fn audit(&mut self, everything: bool) -> Vec<String> {
        self.collect().await;
        let awaited = |client: &Traffic| everything || self.leg.waits_for_go || client.sdk != Sdk::Go;
        let ends = |client: &Traffic| if awaited(client) { client.ledger.acked_ends() } else { Vec::new() };
        let ends: Vec<_> = self.clients.iter().map(ends).collect();
        let delivered = |(client, ends): (&Traffic, &Vec<_>)| client.ledger.undelivered(ends).is_empty();
        self.wait(PATIENCE, |clients| clients.iter().zip(&ends).all(delivered)).await;
        let master = self.roles.master.admin();
        for (client, ends) in self.clients.iter_mut().zip(&ends) {
            client.ledger.give_up_on(ends);
            if everything { client.audit_everything(&master).await } else { client.audit(&master).await }
        }
        replicas::differences(&self.roles).await
    }

    /// These problems and the ledgers' violations, less those that have been reported.
    fn news(&mut self, mut problems: Vec<String>) -> Vec<String> {
        for client in &self.clients {
            problems.extend(client.ledger.violations().iter().map(|broken| format!("{}: {broken}", client.sdk.name())));
        }
        problems.retain(|problem| self.reported.insert(problem.clone()));
        problems
    }
}

/// Kubernetes and the record may both lag behind a restart, so the brokers are asked too.
async fn wait_until_whole(lab: &Lab) -> Result<Roles, String> {
    let began = Instant::now();
    loop {
        let verdict = match lab.whole() {
            Ok(roles) => replicas::confirm(&roles).await.map(|()| roles),
            Err(why) => Err(why),
        };
        if verdict.is_ok() || began.elapsed() > PATIENCE {
            return verdict;
        }
        sleep(Duration::from_secs(1)).await;
    }
}
