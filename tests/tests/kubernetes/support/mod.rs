//! Drives Kubernetes as a user does: with kubectl.

mod cluster;
mod namespace;
mod plugin;
mod reach;

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub use cluster::{condition, resource, small};
pub use namespace::{Namespace, Undo};

const PATIENCE: Duration = Duration::from_secs(240);

/// The output of a command that succeeds, or the errors of one that fails.
pub fn run(command: &mut Command, input: &[u8]) -> Result<String, String> {
    // Someone who runs the ignored tests by hand may have production as their current context.
    assert!(std::env::var_os("GANTRY_TEST_SHELL_IMAGE").is_some(), "run these tests with tests/kubelab/test");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let written = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    if output.status.success() && written.is_ok() {
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into_owned())
    }
}

/// Repeats `attempt` until it succeeds; slowly, since each kubectl is a process. Its last error ends the test.
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(state) => assert!(Instant::now() < deadline, "waited {PATIENCE:?} in vain for {what}: {state}"),
        }
        std::thread::sleep(Duration::from_secs(1));
    }
}

/// Whether the test may inject faults and reach pods directly. If not, it has been reported as skipped.
pub fn is_in_lab() -> bool {
    let is_lab = std::env::var_os("KUBELAB_DIR").is_some() && std::env::var_os("GANTRY_TEST_IMAGE").is_none();
    if !is_lab {
        gantry_tests::cannot_run("it injects faults, which only the lab allows");
    }
    is_lab
}

pub fn text(value: &serde_json::Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}
