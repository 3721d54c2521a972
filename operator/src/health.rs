//! Reads a pod's status: whether it serves, and if not, why.

use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod, PodCondition};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use crate::names::COMPONENT_LABEL;

/// The reasons for which the kubelet waits that do not pass by themselves.
const STUCK_REASONS: [&str; 7] = [
    "CreateContainerConfigError",
    "CreateContainerError",
    "ErrImageNeverPull",
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "RunContainerError",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Ready,
    /// Running, and not ready.
    Unready,
    /// On its way up or down, or out of reach.
    Absent(&'static str),
    /// Not running, and not about to: it crashes, has no image or fits no node.
    Failing(String),
}

impl Health {
    pub const STARTING: Self = Self::Absent("is starting");

    pub fn is_running(&self) -> bool {
        matches!(self, Self::Ready | Self::Unready)
    }
}

pub fn health(pod: &Pod) -> Health {
    if pod.metadata.deletion_timestamp.is_some() {
        return Health::Absent("is stopping");
    }
    if condition(pod, "Ready").is_some_and(|ready| ready.status == "True") {
        return Health::Ready;
    }
    // When a node falls silent, Kubernetes overrides Ready and leaves the rest as the kubelet last reported it.
    if condition(pod, "ContainersReady").is_some_and(|containers| containers.status == "True") {
        return Health::Absent("is on a node that does not answer");
    }
    if let Some(scheduled) = condition(pod, "PodScheduled").filter(|scheduled| scheduled.status == "False") {
        return Health::Failing(format!("fits no node: {}", scheduled.message.as_deref().unwrap_or_default()));
    }
    let Some((container, state)) = server(pod).and_then(|container| Some((container, container.state.as_ref()?)))
    else {
        return Health::STARTING;
    };
    if state.running.is_some() {
        return Health::Unready;
    }
    if let Some(waiting) = &state.waiting
        && let Some(reason) = waiting.reason.as_deref().filter(|reason| STUCK_REASONS.contains(reason))
    {
        return Health::Failing(format!("cannot start: {reason}: {}", waiting.message.as_deref().unwrap_or_default()));
    }
    let last_exit = container.last_state.as_ref().and_then(|last| last.terminated.as_ref());
    state.terminated.as_ref().or(last_exit).map_or(Health::STARTING, |exit| Health::Failing(ended(exit)))
}

pub fn running_since(pod: &Pod) -> Option<&Time> {
    server(pod)?.state.as_ref()?.running.as_ref()?.started_at.as_ref()
}

/// A server's last line of output is the error that ended it, unless it was killed.
fn ended(exit: &ContainerStateTerminated) -> String {
    let last_line = exit.message.as_deref().and_then(|output| output.lines().rfind(|line| !line.trim().is_empty()));
    let cause = last_line.filter(|_| exit.exit_code <= 128).map(message_of).or_else(|| exit.reason.clone());
    format!("exited with code {}: {}", exit.exit_code, cause.as_deref().unwrap_or("no output"))
}

/// With `GANTRY_LOG_FORMAT=json`, a line also has a time, a level and a target.
fn message_of(line: &str) -> String {
    let object = serde_json::from_str::<serde_json::Value>(line).unwrap_or_default();
    object["message"].as_str().unwrap_or(line).to_owned()
}

/// Our container, among any that were injected. It is named like the component.
fn server(pod: &Pod) -> Option<&ContainerStatus> {
    let name = pod.labels().get(COMPONENT_LABEL)?;
    pod.status.as_ref()?.container_statuses.iter().flatten().find(|container| container.name == *name)
}

fn condition<'a>(pod: &'a Pod, kind: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.iter().flatten().find(|condition| condition.type_ == kind)
}
