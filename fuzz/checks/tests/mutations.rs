//! Every fuzz target's check, on its seeds and on a fixed series of their mutations.

use std::panic;

const INTERESTING: &[u8] = b"\0\x01\x02\x7f\x80\xff\"'\\{}[](),:=#-.09eu \n";

fn mutate(input: &mut Vec<u8>, other: &[u8], rng: &mut fastrand::Rng) {
    let at = rng.usize(..=input.len());
    let until = |len: usize| input.len().min(at + len);
    let (one, some) = (at..until(1), at..until(rng.usize(1..16)));
    let (replaced, new) = match rng.u8(..7) {
        0 => (one, vec![rng.u8(..)]),
        1 => (one.clone(), input[one].iter().map(|byte| byte ^ 1 << rng.u8(..3)).collect()),
        2 => (one, vec![INTERESTING[rng.usize(..INTERESTING.len())]]),
        3 => (at..at, vec![INTERESTING[rng.usize(..INTERESTING.len())]]),
        4 => (some, Vec::new()),
        5 => (at..at, input[some].repeat(rng.usize(1..80))),
        _ => (at..input.len(), other[rng.usize(..=other.len())..].to_vec()),
    };
    input.splice(replaced, new);
}

fn run(check: fn(&[u8]) -> bool, seeds: &[Vec<u8>], mutations: usize) {
    let check = |input: &[u8]| {
        panic::catch_unwind(|| check(input)).unwrap_or_else(|_| panic!("the input was b\"{}\"", input.escape_ascii()))
    };
    assert_ne!(seeds.iter().filter(|seed| check(seed)).count(), 0, "no seed is accepted");

    let (mut rng, mut accepted) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..mutations {
        let mut input = seeds[rng.usize(..seeds.len())].clone();
        for _ in 0..rng.usize(1..4) {
            mutate(&mut input, &seeds[rng.usize(..seeds.len())], &mut rng);
        }
        accepted += usize::from(check(&input));
    }
    // A check that refuses everything has stopped reaching its parser.
    assert!((mutations / 100..mutations).contains(&accepted), "{accepted} of {mutations} mutations were accepted");
}

macro_rules! targets {
    ($($name:ident: $mutations:literal,)*) => {
        $(#[test]
        fn $name() {
            run(gantry_fuzz_checks::$name::check, &gantry_fuzz_checks::$name::seeds(), $mutations);
        })*

        #[test]
        fn each_check_has_a_fuzz_target() {
            let manifest = include_str!("../../Cargo.toml");
            let paths = manifest.lines().filter_map(|line| line.strip_prefix("path = \"targets/")?.strip_suffix(".rs\""));
            assert_eq!(paths.collect::<Vec<_>>(), [$(stringify!($name)),*]);
        }
    };
}

targets! {
    frames: 1000,
    json_header: 1000,
    binary_header: 1000,
    records: 2000,
    lenient_json: 500,
    bodies: 1000,
    registration: 200,
    sql: 2000,
    properties: 1000,
    config: 500,
    recovery: 500,
    replication_messages: 1000,
    replication_machine: 3000,
    grpc_send: 3000,
}
