//! Files that are made from the CRD types.

use gantry_operator::crd::crd_files;

#[test]
fn the_committed_crds_are_those_of_the_types() {
    for (name, yaml) in crd_files() {
        for path in ["crds", "charts/gantry/files"].map(|dir| format!("{dir}/{name}")) {
            let committed = std::fs::read_to_string(format!("{}/../{path}", env!("CARGO_MANIFEST_DIR")));
            assert!(committed.is_ok_and(|committed| committed == yaml), "{path} is stale; run `make crds`");
        }
    }
}
