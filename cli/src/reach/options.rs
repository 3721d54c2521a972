//! The options that say which cluster is meant, and who is asking.

use std::path::PathBuf;

use anyhow::Result;
use gantry_acl::Credentials;

use crate::exit::Exit;

const HEADING: &str = "Connection";

#[derive(Clone, clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// Nameservers, as host:port separated by semicolons [env: NAMESRV_ADDR]
    #[arg(short, long, value_name = "ADDRESSES", global = true, help_heading = HEADING)]
    namesrv: Option<String>,
    /// Speak TLS, and trust the authorities in this PEM file
    #[arg(long, value_name = "FILE", global = true, help_heading = HEADING)]
    pub(super) tls_ca: Option<PathBuf>,
    /// Show this certificate to servers that ask for one
    #[arg(long, value_name = "FILE", requires = "tls_key", global = true, help_heading = HEADING)]
    pub(super) tls_cert: Option<PathBuf>,
    /// The private key of --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert", global = true, help_heading = HEADING)]
    pub(super) tls_key: Option<PathBuf>,
    /// Sign requests as this user. The password is read from GANTRY_SECRET_KEY
    #[arg(long, value_name = "USER", env = "GANTRY_ACCESS_KEY", global = true, help_heading = HEADING)]
    pub(super) access_key: Option<String>,
}

impl Arguments {
    pub(super) fn nameservers(&self) -> Vec<String> {
        let all = self.namesrv.clone().or_else(|| std::env::var("NAMESRV_ADDR").ok()).unwrap_or_default();
        // The Go client wants a scheme before a host name.
        let addresses = all.split([';', ',']).map(|address| address.trim().trim_start_matches("http://"));
        addresses.filter(|address| !address.is_empty()).map(str::to_owned).collect()
    }

    pub(super) fn credentials(&self) -> Result<Option<Credentials>> {
        let Some(user) = &self.access_key else { return Ok(None) };
        let password = std::env::var("GANTRY_SECRET_KEY");
        let password = password.map_err(|_| Exit::Usage.because("--access-key needs GANTRY_SECRET_KEY"))?;
        Ok(Some(Credentials::new(user.clone(), password)))
    }
}

#[derive(Clone, clap::Args)]
#[group(skip)]
pub struct Target {
    #[command(flatten)]
    pub(super) direct: Arguments,
    /// Act as one of the cluster's servers, whom no ACL limits. This is their haSecretFile
    #[arg(long, value_name = "FILE", global = true, help_heading = HEADING)]
    #[arg(conflicts_with_all = ["tls_ca", "access_key"])]
    pub(super) cluster_key: Option<PathBuf>,
    /// The cluster, if the namespace or the nameservers have several
    #[arg(short, long, value_name = "NAME", env = "GANTRY_CLUSTER", global = true, help_heading = HEADING)]
    pub(super) cluster: Option<String>,
    /// The Kubernetes namespace. -n means this too, if its value has no port [default: the context's]
    #[arg(long, value_name = "NAME", global = true, help_heading = HEADING)]
    namespace: Option<String>,
    /// The kube context [default: the current one]
    #[arg(long, value_name = "NAME", global = true, help_heading = HEADING)]
    pub(super) context: Option<String>,
    /// The kubeconfig file [default: as kubectl finds it]
    #[arg(long, value_name = "FILE", global = true, help_heading = HEADING)]
    pub(super) kubeconfig: Option<PathBuf>,
}

impl Target {
    /// Hands that are used to kubectl type `-n`. An address has a port, and a namespace has no dot.
    pub(super) fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref().or(self.direct.namesrv.as_deref().filter(|it| !it.contains([':', '.'])))
    }

    /// An option counts for more than the variable `NAMESRV_ADDR`, and so does being run by kubectl.
    pub(super) fn is_in_kubernetes(&self) -> Result<bool> {
        let is_named = self.namespace().is_some() || self.context.is_some() || self.kubeconfig.is_some();
        let has_addresses = self.direct.namesrv.as_ref().is_some_and(|it| it.contains([':', '.']));
        if is_named && has_addresses {
            return Err(Exit::Usage.because("give either nameservers, or a place in Kubernetes"));
        }
        if self.direct.namesrv.as_ref().is_some_and(|it| it.parse::<u64>().is_ok()) {
            return Err(Exit::Usage.because("-n takes a nameserver or a namespace; `tail` counts with --last"));
        }
        let is_plugin = crate::called_as() == crate::PLUGIN;
        Ok(!has_addresses && (is_named || is_plugin || self.direct.nameservers().is_empty()))
    }
}
