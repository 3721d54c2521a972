use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use crate::eventually;

/// One of Gantry's programs: from `GANTRY_BIN_DIR`, or else from the build that this test belongs to.
pub fn binary(name: &str) -> PathBuf {
    let own = std::env::current_exe().expect("the test's own path");
    let built = || own.ancestors().skip(1).find(|dir| !dir.ends_with("deps")).expect("a directory").to_owned();
    let path = std::env::var_os("GANTRY_BIN_DIR").map_or_else(built, PathBuf::from).join(name);
    assert!(path.exists(), "{} is missing: run `make build` first", path.display());
    path
}

/// A child that writes to a log file, and is killed when dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// A command with no settings from the caller's shell. On Linux it dies with this thread, even after SIGKILL.
    pub fn command(program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(if cfg!(target_os = "linux") { "setpriv" } else { "env" });
        if cfg!(target_os = "linux") {
            command.args(["--pdeathsig", "KILL"]);
        }
        command.arg(program).env_remove("NAMESRV_ADDR").env_remove("GANTRY_POD_IP").env_remove("GANTRY_NODE_NAME");
        command
    }

    /// Starts `command` with both of its outputs appended to `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Self {
        Self::spawn_with_own_stdout(command.stdout(append_to(log)), log)
    }

    /// Starts `command` with only its standard error appended to `log`.
    pub fn spawn_with_own_stdout(command: &mut Command, log: &Path) -> Self {
        let child = command.stderr(append_to(log)).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")), log: log.to_owned() }
    }

    /// Its standard input and output, which the command must have piped.
    pub fn take_pipes(&mut self) -> (ChildStdin, ChildStdout) {
        self.child.stdin.take().zip(self.child.stdout.take()).expect("both are piped")
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&mut self, signal: Signal) {
        // Once a child is reaped, its id may be someone else's.
        assert_eq!(self.status(), None, "the process has already exited");
        kill_process(Pid::from_child(&self.child), signal).expect("a child can be signalled");
    }

    /// Returns once every thread has stopped. They run on for a moment after the signal.
    pub fn freeze(&mut self) {
        self.signal(Signal::STOP);
        let options = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(Pid::from_child(&self.child)), options).expect("a child can be waited for");
    }

    /// `None` while it runs.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("a child can be waited for")
    }

    pub async fn exit(&mut self) -> ExitStatus {
        eventually("the process to exit", async || self.status()).await
    }

    pub fn log(&self) -> String {
        read_log(&self.log)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if it is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
        show_if_failing(&self.log);
    }
}

fn append_to(log: &Path) -> File {
    File::options().create(true).append(true).open(log).expect("the log is writable")
}

pub(crate) fn read_log(log: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(log).unwrap_or_default()).into_owned()
}

pub(crate) fn show_if_failing(log: &Path) {
    if std::thread::panicking() {
        let text = read_log(log);
        let lines: Vec<_> = text.lines().collect();
        eprintln!("---- the end of {} ----", log.display());
        for line in &lines[lines.len().saturating_sub(30)..] {
            eprintln!("{line:.400}");
        }
    }
}
