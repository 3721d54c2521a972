//! Which faults are injected, in which order, under which clients.

use std::time::{Duration, Instant};

use clap::ValueEnum;
use gantry_tests::Sdk;

use crate::Arguments;
use crate::fault::Fault;
use crate::lab::Shape;

/// Outlasts the 120 s after which the Go client gives up a silent connection.
const GO_HOLD: Duration = Duration::from_secs(170);

/// Rounds through which one set of clients keeps running.
pub struct Leg {
    pub shape: Shape,
    pub clients: Vec<Sdk>,
    pub hold: Duration,
    /// Otherwise the next round may begin while Go is still stalled, and its deliveries are checked at the end.
    pub waits_for_go: bool,
    pub faults: Vec<Fault>,
    /// Draw from `faults` at random for this long, with this seed, instead of taking them in turn.
    pub soak: Option<(Duration, u64)>,
}

impl Leg {
    pub fn faults(&self) -> Box<dyn Iterator<Item = Fault> + '_> {
        let Some((length, seed)) = self.soak else { return Box::new(self.faults.iter().copied()) };
        println!("Soaking with --seed {seed}");
        let (mut random, began) = (fastrand::Rng::with_seed(seed), Instant::now());
        Box::new(std::iter::from_fn(move || random.choice(&self.faults).copied().filter(|_| began.elapsed() < length)))
    }
}

pub fn plan(arguments: &Arguments) -> Vec<Leg> {
    let leg = |shape, faults| Leg {
        shape,
        clients: if arguments.clients.is_empty() { Sdk::ALL.into() } else { arguments.clients.clone() },
        hold: Duration::from_secs(arguments.hold),
        waits_for_go: true,
        faults,
        soak: None,
    };
    let shape = Shape { replicas: arguments.replicas, sync_flush: arguments.sync_flush };
    let chosen =
        |default: &[Fault]| if arguments.faults.is_empty() { default.into() } else { arguments.faults.clone() };

    if arguments.proof {
        return vec![
            leg(Shape { replicas: 2, sync_flush: false }, Fault::RARE.into()),
            leg(Shape { replicas: 2, sync_flush: true }, vec![Fault::PowerAll]),
            leg(Shape { replicas: 3, sync_flush: false }, [&Fault::FIGURES[..], &Fault::RARE].concat()),
        ]
        .into_iter()
        .map(|leg| Leg { waits_for_go: false, ..leg })
        .collect();
    }
    if let Some(minutes) = arguments.soak {
        let mut faults = chosen(Fault::value_variants());
        // Without SYNC_FLUSH, the power failing everywhere may cost the log's tail, as documented.
        faults.retain(|&fault| shape.sync_flush || fault != Fault::PowerAll);
        let soak = (Duration::from_secs(60 * minutes), arguments.seed.unwrap_or_else(|| fastrand::u64(..1_000_000)));
        return vec![Leg { waits_for_go: false, soak: Some(soak), ..leg(shape, faults) }];
    }

    let faults: Vec<Fault> = chosen(&Fault::FIGURES);
    // A client that reconnects during a failover can stay with the master by both addresses, and so never meet the
    // slave. Unless that is wanted, each crash gets new clients.
    let legs_of = |faults: &[Fault], clients: &[Sdk]| {
        let rounds: Vec<_> = faults.iter().flat_map(|&fault| vec![fault; arguments.rounds]).collect();
        let runs = rounds.chunk_by(|one, next| arguments.at_once || !(one.is_crash() || next.is_crash()));
        runs.map(|run| Leg { clients: clients.into(), ..leg(shape, run.into()) }).collect::<Vec<_>>()
    };
    if !arguments.clients.is_empty() {
        return legs_of(&faults, &arguments.clients);
    }
    // A silent master costs the Go client two minutes every time, so Go gets one such round of its own.
    let (silent, others): (Vec<_>, Vec<_>) = faults.into_iter().partition(|fault| fault.silences_master());
    let mut legs = legs_of(&others, &Sdk::ALL);
    legs.extend(legs_of(&silent, &[Sdk::Java4, Sdk::Java5]));
    legs.extend(silent.first().map(|&fault| Leg { clients: vec![Sdk::Go], hold: GO_HOLD, ..leg(shape, vec![fault]) }));
    legs
}
