//! Runs the `gantry` command as a user does.

use std::ffi::{OsStr, OsString};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use tokio::io::AsyncWriteExt;

use crate::{Credentials, PATIENCE, Process, binary};

/// The command, with what every run of it is given. It sees no kubeconfig and no cluster of the caller's.
#[derive(Clone, Default)]
pub struct Gantry {
    options: Vec<OsString>,
    variables: Vec<(&'static str, OsString)>,
    patience: Option<Duration>,
}

#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub out: String,
    pub errors: String,
}

impl Gantry {
    pub fn at(nameservers: &str) -> Self {
        Self::default().with("--namesrv", nameservers)
    }

    pub fn with(mut self, option: &str, value: impl AsRef<OsStr>) -> Self {
        self.options.extend([option.into(), value.as_ref().into()]);
        self
    }

    pub fn with_variable(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name, value.as_ref().into()));
        self
    }

    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience: Some(patience), ..self }
    }

    pub fn as_user(&self, Credentials { access_key, secret_key }: &Credentials) -> Self {
        self.clone().with("--access-key", access_key).with_variable("GANTRY_SECRET_KEY", secret_key.reveal())
    }

    /// `arguments` are separated by white space.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Process::command(binary("gantry"));
        for name in ["GANTRY_CLUSTER", "GANTRY_ACCESS_KEY", "GANTRY_LOG", "KUBERNETES_SERVICE_HOST"] {
            command.env_remove(name);
        }
        command.env("KUBECONFIG", "/dev/null").envs(self.variables.iter().cloned());
        command.args(arguments.split_whitespace()).args(&self.options);
        command
    }

    pub async fn run(&self, arguments: &str) -> Outcome {
        self.run_with_input(arguments, "").await
    }

    pub async fn run_with_input(&self, arguments: &str, input: impl AsRef<[u8]>) -> Outcome {
        let mut command = tokio::process::Command::from(self.command(arguments));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().expect("gantry starts");
        let mut pipe = child.stdin.take().expect("it is piped");
        // The command need not read it.
        let feed = async move { drop(pipe.write_all(input.as_ref()).await) };
        let ((), output) =
            tokio::join!(feed, tokio::time::timeout(self.patience.unwrap_or(PATIENCE), child.wait_with_output()));
        let output = output.unwrap_or_else(|_| panic!("gantry {arguments} hangs")).expect("its output");
        let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Outcome { code: output.status.code().expect("it ends by itself"), out, errors }
    }

    /// What it prints. It must succeed.
    pub async fn ok(&self, arguments: &str) -> String {
        let outcome = self.run(arguments).await;
        assert_eq!(outcome.code, 0, "gantry {arguments}:\n{}{}", outcome.out, outcome.errors);
        outcome.out
    }

    pub async fn json(&self, arguments: &str) -> Value {
        let out = self.ok(&format!("{arguments} -o json")).await;
        serde_json::from_str(&out).unwrap_or_else(|error| panic!("gantry {arguments}: {error}: {out}"))
    }

    /// It must exit with `code`, and print `words` on either output.
    pub async fn expect(&self, arguments: &str, code: i32, words: &str) -> Outcome {
        let outcome = self.run(arguments).await;
        let Outcome { out, errors, .. } = &outcome;
        let is_so = outcome.code == code && (out.contains(words) || errors.contains(words));
        assert!(is_so, "gantry {arguments}: not {code} with {words:?}, but {}:\n{out}{errors}", outcome.code);
        outcome
    }
}
