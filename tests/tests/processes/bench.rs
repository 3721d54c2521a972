//! `gantry bench` counts what a server really did. How fast that is, is for `make bench`.

use gantry_tests::{Cluster, Process, binary};
use serde_json::Value;

/// Whether it succeeded, what it printed, and its errors.
fn bench(arguments: &str) -> (bool, String, String) {
    let output = Process::command(binary("gantry")).arg("bench").args(arguments.split_whitespace()).output().unwrap();
    (output.status.success(), String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[tokio::test]
async fn it_sends_consumes_and_drains_exactly_what_it_reports_and_names_what_goes_wrong() {
    let cluster = Cluster::start("maxMessageSize=4096").await;
    let on_cluster = |arguments: &str| bench(&format!("{arguments} -n {}", cluster.nameserver.address()));
    let report = |arguments: &str| {
        let (succeeded, json, errors) = on_cluster(&format!("{arguments} -o json"));
        assert!(succeeded, "{errors}");
        serde_json::from_str::<Value>(&json).unwrap()
    };
    assert!(on_cluster("drain").2.contains("there is no topic"));
    assert_eq!(report("send --messages 1000 --connections 3 --window 7 --queues 2")["sent"], 1000);
    let paced = report("send --messages 200 --rate 400 --consume");
    assert_eq!((&paced["sent"], &paced["received"]), (&200.into(), &200.into()));
    assert!(paced["seconds"].as_f64().unwrap() > 0.49 && paced["endToEndLatencyMs"]["p999"].as_f64().unwrap() > 0.0);
    assert_eq!(report("drain")["received"], 1200);
    let admin = cluster.broker.admin();
    assert_eq!(admin.max_offset("gantry-bench", 0).await + admin.max_offset("gantry-bench", 1).await, 1200);

    let (succeeded, table, progress) = on_cluster("send --seconds 2 --rate 10");
    assert!(succeeded && table.contains("p99.9") && progress.contains("1 s"), "{table}{progress}");
    let (succeeded, _, errors) = on_cluster("send --messages 3 --size 5000");
    assert!(!succeeded && errors.contains("3 sends failed") && errors.contains("4096"), "{errors}");
    assert!(bench("send").2.contains("no nameserver is given"));
}
