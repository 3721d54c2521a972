//! `kubectl gantry`, which reaches the cluster through the API server alone.

use std::process::Command;

use serde_json::Value;

use super::{Namespace, run};

impl Namespace {
    /// `arguments` are split at spaces.
    pub fn try_gantry(&self, arguments: &str, input: &str) -> Result<String, String> {
        let plugins = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(gantry_tests::binary("gantry"), plugins.path().join("kubectl-gantry")).unwrap();
        let mut command = Command::new("kubectl");
        command.env("PATH", format!("{}:{}", plugins.path().display(), std::env::var("PATH").unwrap()));
        run(command.arg("gantry").args(arguments.split_whitespace()).args(["-n", &self.name]), input.as_bytes())
    }

    pub fn gantry(&self, arguments: &str) -> Value {
        let outcome = self.try_gantry(&format!("{arguments} -o json"), "");
        serde_json::from_str(&outcome.unwrap_or_else(|errors| panic!("kubectl gantry {arguments}: {errors}"))).unwrap()
    }
}
