//! A `RocketMQCluster`, reached through the API server's port forwarding.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use gantry_operator::crd::{RocketMqCluster, TlsMode};
use gantry_operator::fetch::Kind;
use gantry_operator::names::{self, CLUSTER_LABEL, COMPONENT_LABEL, NAMESRV_PORT};
use gantry_operator::observed::selected_pod;
use gantry_operator::plan::SECRET_KEY;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret, Service};
use kube::api::ListParams;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, ResourceExt};
use tokio::io::DuplexStream;

use super::tls::Tls;
use super::{Arguments, Target};
use crate::exit::Exit;
use crate::output::safe;
use crate::output::units::{list, maybe};

const API_PATIENCE: Duration = Duration::from_secs(15);

pub struct Kubernetes {
    client: Client,
    pub namespace: String,
    pub name: String,
    tls_mode: TlsMode,
}

impl Kubernetes {
    pub(super) async fn find(target: &Target) -> Result<Self> {
        let unusable = |error| {
            let taken = maybe(target.namespace().map(|name| format!("{name} is taken for a namespace, so ")));
            let hint = format!("{taken}give a nameserver with -n HOST:PORT, or choose a kube context");
            Exit::Usage.because(format_args!("cannot tell which cluster is meant; {hint} ({error})"))
        };
        let mut config = configure(target).await.map_err(unusable)?;
        (config.connect_timeout, config.read_timeout) = (Some(API_PATIENCE), Some(API_PATIENCE * 4));
        let namespace = target.namespace().unwrap_or(&config.default_namespace).to_owned();
        let client = Client::try_from(config).map_err(api_failure)?;
        let all = Api::<RocketMqCluster>::namespaced(client.clone(), &namespace).list(&ListParams::default()).await;
        let all = all.map_err(api_failure).context("cannot list RocketMQClusters")?.items;
        let names = list(all.iter().map(ResourceExt::name_any));
        let chosen = match (&target.cluster, &all[..]) {
            (_, []) => {
                let hint = elsewhere(&client).await;
                return Err(Exit::NotFound.because(format_args!("namespace {namespace} has no RocketMQCluster{hint}")));
            }
            (Some(name), _) => all.iter().find(|it| it.name_any() == *name).ok_or_else(|| {
                Exit::NotFound.because(format_args!("namespace {namespace} has no cluster {name}, only {names}"))
            })?,
            (None, [only]) => only,
            (None, _) => {
                let why = format_args!("namespace {namespace} has the clusters {names}; choose one with --cluster");
                return Err(Exit::Usage.because(why));
            }
        };
        let tls_mode = chosen.spec.tls.as_ref().map_or(TlsMode::Disabled, |tls| tls.mode);
        Ok(Self { client, namespace, name: chosen.name_any(), tls_mode })
    }

    pub fn api<K: Kind>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub async fn get<K: Kind>(&self, name: &str) -> Result<K> {
        let object = self.api::<K>().get(name).await;
        object.map_err(api_failure).with_context(|| format!("cannot read {} {name}", K::kind(&())))
    }

    /// As it is now.
    pub async fn cluster(&self) -> Result<RocketMqCluster> {
        self.get(&self.name).await
    }

    pub async fn is_ready(&self, pod: &str) -> Result<bool> {
        Ok(self.api::<Pod>().get_opt(pod).await.map_err(api_failure)?.as_ref().is_some_and(is_ready))
    }

    /// The resource that declares a topic or group of this cluster, as far as the user may know.
    pub(super) async fn declaring<K: Kind + serde::Serialize>(&self, name: &str) -> Option<String> {
        let declares = |resource: &K| {
            let spec = &serde_json::json!(resource)["spec"];
            spec["cluster"] == self.name && spec["name"].as_str().unwrap_or(&resource.name_any()) == name
        };
        self.api::<K>().list(&ListParams::default()).await.ok()?.into_iter().find(declares).map(|it| it.name_any())
    }

    async fn labelled<K: Kind>(&self, more: &str) -> Result<Vec<K>> {
        let selector = ListParams::default().labels(&format!("{CLUSTER_LABEL}={}{more}", self.name));
        let found = self.api::<K>().list(&selector).await.map_err(api_failure);
        Ok(found.with_context(|| format!("cannot list {}", K::plural(&())))?.items)
    }

    /// Whoever names no user acts as the operator does, if Kubernetes lets them read the cluster's key.
    pub(super) async fn tls(&self, arguments: &Arguments) -> Result<Tls> {
        if arguments.access_key.is_none() && arguments.tls_cert.is_none() {
            match self.get::<Secret>(&names::replication_secret(&self.name)).await {
                Ok(secret) => {
                    let key = secret.data.unwrap_or_default().remove(SECRET_KEY);
                    return Ok(Tls::member(&key.context("the cluster's key is empty")?.0));
                }
                Err(error) if matches!(Exit::of(&error), Exit::Denied | Exit::NotFound) => {}
                Err(error) => return Err(error),
            }
        }
        if self.tls_mode == TlsMode::Disabled {
            return Ok(Tls::Off);
        }
        let authority = self.get::<ConfigMap>(&names::authority(&self.name)).await;
        let pem = authority.and_then(|map| map.data.unwrap_or_default().remove("ca.crt").context("it has no ca.crt"));
        match pem {
            Err(_) if self.tls_mode == TlsMode::Permissive => Ok(Tls::Off),
            pem => Tls::trusting(&pem.context("the cluster needs TLS; name its CA with --tls-ca")?, arguments),
        }
    }

    /// Brokers and nameservers show the same certificate.
    pub(super) fn tls_name(&self) -> String {
        format!("{}.{}.svc", names::namesrv(&self.name), self.namespace)
    }

    /// Those that the Service leads to come first.
    pub(super) async fn nameservers(&self) -> Result<Vec<String>> {
        let mut pods = self.labelled::<Pod>(&format!(",{COMPONENT_LABEL}=namesrv")).await?;
        let phase = |pod: &Pod| pod.status.as_ref().and_then(|status| status.phase.clone());
        pods.retain(|pod| pod.metadata.deletion_timestamp.is_none() && phase(pod).as_deref() == Some("Running"));
        pods.sort_by_key(|pod| !is_ready(pod));
        Ok(pods.iter().map(|pod| format!("{}:{NAMESRV_PORT}", pod.name_any())).collect())
    }

    /// An IP leads to the same pod as it does for a client.
    pub(super) async fn forward(&self, address: &str) -> Result<DuplexStream> {
        let (host, port) = address.rsplit_once(':').context("it has no port")?;
        let (mut pod, port) = (host.to_owned(), port.parse::<u16>()?);
        if host.parse::<IpAddr>().is_ok() {
            let services = self.labelled::<Service>("").await?;
            let has_ip = |it: &&Service| it.spec.as_ref().is_some_and(|spec| spec.cluster_ip.as_deref() == Some(host));
            let service = services.iter().find(has_ip).context("no Service of the cluster has this address")?;
            pod = selected_pod(service).context("its Service leads to no pod")?.to_owned();
        }
        let forwarder = self.api::<Pod>().portforward(&pod, &[port]).await.map_err(api_failure);
        let mut forwarder = forwarder.with_context(|| format!("no port forwarding to the pod {pod}"))?;
        forwarder.take_stream(port).context("the port is not forwarded")
    }
}

async fn configure(target: &Target) -> Result<Config> {
    let options = KubeConfigOptions { context: target.context.clone(), ..KubeConfigOptions::default() };
    Ok(match &target.kubeconfig {
        Some(path) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
        // In a pod there is no file, and its service account serves.
        None => match Config::from_kubeconfig(&options).await {
            Err(error) if options.context.is_none() => Config::incluster().map_err(|_| error)?,
            config => config?,
        },
    })
}

/// Where there are some, if the user may know.
async fn elsewhere(client: &Client) -> String {
    let all = Api::<RocketMqCluster>::all(client.clone()).list_metadata(&ListParams::default().limit(10)).await;
    let places: Vec<_> = all.into_iter().flatten().filter_map(|it| it.namespace()).collect();
    if places.is_empty() { String::new() } else { format!("; try --namespace with {}", list(places)) }
}

fn is_ready(pod: &Pod) -> bool {
    let conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.into_iter().any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// In the API server's own words, with the exit code that fits.
pub fn api_failure(error: kube::Error) -> anyhow::Error {
    let (code, words) = match &error {
        kube::Error::Api(status) => (status.code, status.message.clone()),
        kube::Error::UpgradeConnection(kube::client::UpgradeConnectionError::ProtocolSwitch(status)) => {
            (status.as_u16(), format!("the API server answers {status}"))
        }
        other => {
            let causes = std::iter::successors(Some(other as &dyn std::error::Error), |error| error.source());
            (0, format!("no answer from the API server: {}", causes.last().unwrap_or(other)))
        }
    };
    let exit = match code {
        0 => Exit::Unreachable,
        401 | 403 => Exit::Denied,
        404 => Exit::NotFound,
        _ => Exit::Failed,
    };
    exit.because(safe(words.trim()))
}
