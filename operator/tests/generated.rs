//! Files that are made from the CRD types.

use gantry_operator::crd::crds_yaml;

#[test]
fn the_committed_crds_are_those_of_the_types() {
    for path in ["crds/rocketmqclusters.yaml", "charts/gantry/files/rocketmqclusters.yaml"] {
        let committed = std::fs::read_to_string(format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        assert!(committed == crds_yaml(), "{path} is stale; run `make crds`");
    }
}
