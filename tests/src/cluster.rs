use gantry_protocol::body::TopicConfig;

use crate::{Admin, Credentials, Driver, Maker, Process, Sdk, Server, drivers_dir, repository, until};

/// One nameserver and one broker.
pub struct Cluster {
    pub broker: Server,
    pub nameserver: Server,
}

impl Cluster {
    /// The servers of [`Maker::under_test`], with these broker settings.
    pub async fn start(settings: &str) -> Self {
        let maker = Maker::under_test();
        let nameserver = Server::new_nameserver(maker, "").started().await;
        let broker = Server::new_broker(maker, &nameserver.address(), settings).started().await;
        Self { broker, nameserver }
    }

    /// For assertions on what Gantry deliberately does otherwise.
    pub fn is_apache(&self) -> bool {
        self.broker.maker() == Maker::Apache
    }

    /// Creates a topic, or changes its number of queues, and waits until clients can see that.
    pub async fn create_topic(&self, topic: &str, queues: u32) {
        self.broker.admin().create_topic(topic, queues).await;
        self.wait_for_route(topic, queues).await;
    }

    /// With a `message.type`, without which Apache's proxy takes no message for it.
    pub async fn create_typed_topic(&self, topic: &str, queues: u32, kind: &str) {
        let request = Admin::topic_request(&TopicConfig::new(topic, queues));
        self.broker.admin().call_ok(request.with_field("attributes", format!("+message.type={kind}"))).await;
        self.wait_for_route(topic, queues).await;
    }

    async fn wait_for_route(&self, topic: &str, queues: u32) {
        until(&format!("a route to {topic}"), async || {
            let route = self.nameserver.admin().route(topic).await;
            route.is_some_and(|route| route.queue_datas.iter().any(|data| data.write_queue_nums == queues))
        })
        .await;
    }

    pub async fn driver(&self, sdk: Sdk) -> Driver {
        Driver::start(sdk, &self.nameserver.address()).await
    }
}

/// Runs Apache's admin tool and returns what it printed, since it exits with 0 even when it fails.
///
/// `arguments` are separated by white space.
pub async fn mqadmin(nameservers: &str, arguments: &str) -> String {
    mqadmin_as(None, nameservers, arguments).await
}

/// With these credentials in its `tools.yml`.
pub async fn mqadmin_as(credentials: Option<&Credentials>, nameservers: &str, arguments: &str) -> String {
    // Fetches Apache's jars, once.
    drivers_dir();
    let home = tempfile::TempDir::with_prefix("mqadmin-").expect("a temporary directory");
    if let Some(Credentials { access_key, secret_key }) = credentials {
        let keys = serde_json::json!({"accessKey": access_key, "secretKey": secret_key}).to_string();
        std::fs::create_dir(home.path().join("conf")).expect("a writable directory");
        std::fs::write(home.path().join("conf/tools.yml"), keys).expect("a writable directory");
    }
    let mut command = Process::command(repository("tests/peer/apache-rocketmq"));
    command.args(["mqadmin", nameservers]).args(arguments.split_whitespace()).env("RMQ_TOOLS_HOME", home.path());
    let mut process = Process::spawn(&mut command, &home.path().join("log"));
    assert!(process.exit().await.success(), "mqadmin {arguments} failed");
    process.log()
}
