//! What Apache's Prometheus exporter asks, through the 4.9 library that it is built on.

use std::collections::BTreeMap;

use gantry_tests::{Admin, BROKER, CLUSTER, Cluster, Message, Sdk, Subscription, now_ms, numbered};
use serde_json::{Value, json};

use super::console::Console;
use super::members::{leave_group_at, wait_for_offsets};

/// The exporter gives up on a broker if one of these is missing, or is not a number.
const INTEGERS: &str = "bootTimestamp commitLogMaxOffset commitLogMinOffset dispatchBehindBytes \
    dispatchMaxBuffer earliestMessageTimeStamp getMessageEntireTimeMax msgGetTotalTodayMorning msgGetTotalTodayNow \
    msgGetTotalYesterdayMorning msgPutTotalTodayMorning msgPutTotalTodayNow msgPutTotalYesterdayMorning \
    pageCacheLockTimeMills pullThreadPoolQueueCapacity pullThreadPoolQueueHeadWaitTimeMills pullThreadPoolQueueSize \
    putMessageEntireTimeMax putMessageSizeTotal putMessageTimesTotal queryThreadPoolQueueCapacity \
    queryThreadPoolQueueHeadWaitTimeMills queryThreadPoolQueueSize remainTransientStoreBufferNumbs \
    sendThreadPoolQueueCapacity sendThreadPoolQueueHeadWaitTimeMills sendThreadPoolQueueSize \
    startAcceptSendRequestTimeStamp";
const DECIMALS: &str = "commitLogDiskRatio consumeQueueDiskRatio putMessageAverageSize putLatency99 putLatency999";
/// Each is up to three rates, over 10 s, a minute and ten minutes.
const RATES: [&str; 5] = ["putTps", "getFoundTps", "getMissTps", "getTotalTps", "getTransferredTps"];

#[tokio::test]
async fn the_exporter_gets_every_figure_in_a_form_that_it_can_read() {
    let began = now_ms();
    let cluster = Cluster::start("messageDelayLevel=1s 1s 1h").await;
    cluster.create_topic("orders", 1).await;
    let (admin, mut console) = (cluster.broker.admin(), Console::of_the_exporter(&cluster));
    // The JVM must be up before the minute that the figures cover begins.
    let topics = console.call("fetchAllTopicList", json!([])).await;
    assert!(topics["topicList"].as_array().unwrap().contains(&json!("orders")), "{topics}");
    let mut client = cluster.driver(Sdk::Go).await;
    client.send("orders", numbered("m", 0..9)).await;
    client.send("orders", [Message::from("sent back").failing(1)]).await;
    client.subscribe(&Subscription::new("billing", "orders")).await;
    let mut messages = client.receive(10).await;
    messages.sort_by_key(|message| message.offset);
    leave_group_at(&cluster.nameserver, &cluster.broker, "gone", "orders", &[4]).await;
    wait_for_offsets(&admin, "billing", "orders", &[10]).await;

    let address = cluster.broker.address();
    let bytes: usize = messages.iter().map(|message| message.stored_size).sum();
    for (name, key, sum) in [
        ("TOPIC_PUT_NUMS", "orders", 10),
        ("TOPIC_PUT_SIZE", "orders", bytes),
        ("GROUP_GET_NUMS", "orders@billing", 10),
        ("GROUP_GET_SIZE", "orders@billing", bytes),
        ("SNDBCK_PUT_NUMS", "orders@billing", 1),
        ("BROKER_PUT_NUMS", CLUSTER, 10),
        ("BROKER_GET_NUMS", CLUSTER, 10),
    ] {
        let is_sampled = |stats: &Value| stats["statsMinute"]["sum"] == sum;
        let stats = console.call_until("viewBrokerStatsData", json!([address, name, key]), is_sampled).await;
        assert!(stats["statsMinute"]["tps"].as_f64() > Some(0.0), "{name}: {stats}");
        assert!(stats["statsHour"].is_object() && stats["statsDay"].is_object(), "{name}: {stats}");
    }
    // The exporter takes code 1 for "no traffic yet", and logs any other.
    let idle = console.try_call("viewBrokerStatsData", json!([address, "GROUP_GET_NUMS", "orders@gone"])).await;
    assert!(idle.as_ref().is_err_and(|error| error.contains("CODE: 1 ")), "{idle:?}");

    let times: Vec<_> = messages.iter().map(|message| message.store_time).collect();
    read_offsets(&mut console, &times).await;
    read_connections(&mut console, &cluster).await;
    let info = runtime_info_under_load(&mut console, &cluster).await;
    assert_readable(&info);
    // The exporter needs this one too, though Apache 5.5.0 has dropped it.
    assert!(cluster.is_apache() || info["brokerVersion"].parse::<i32>().is_ok(), "{info:?}");
    assert!((began..=times[0]).contains(&info["bootTimestamp"].parse().unwrap()), "{info:?}");
    assert!((began..=times[0]).contains(&info["earliestMessageTimeStamp"].parse().unwrap()), "{info:?}");
    assert!(info["putMessageSizeTotal"].parse::<usize>().unwrap() > bytes, "{info:?}");
}

async fn read_offsets(console: &mut Console, store_times: &[i64]) {
    let stats = console.call("examineTopicStats", json!(["orders"])).await;
    let queue = json!({"minOffset": 0, "maxOffset": 10, "lastUpdateTimestamp": store_times[9]});
    assert_eq!(stats["offsetTable"], json!({"orders/0": queue}));

    let mut groups = console.call("queryTopicConsumeByWho", json!(["orders"])).await["groupList"].take();
    groups.as_array_mut().unwrap().sort_by_key(Value::to_string);
    assert_eq!(groups, json!(["billing", "gone"]));
    let stats = console.call("examineConsumeStats", json!(["gone", "orders"])).await;
    let queue = json!({"brokerOffset": 10, "consumerOffset": 4, "lastTimestamp": store_times[3]});
    assert_eq!(stats["offsetTable"], json!({"orders/0": queue}));

    // A group's latency is the age of the next message that it would get.
    let queue = json!({"topic": "orders", "brokerName": BROKER, "queueId": 0});
    let pulled = console.call("pull", json!([queue, "*", 4, 1])).await;
    assert_eq!(pulled["msgFoundList"][0]["storeTimestamp"], store_times[4], "{pulled}");
}

async fn read_connections(console: &mut Console, cluster: &Cluster) {
    let address = cluster.broker.address();
    let brokers = console.call("examineBrokerClusterInfo", json!([])).await;
    assert_eq!(brokers["brokerAddrTable"][BROKER]["brokerAddrs"], json!({"0": address}));
    let route = console.call("examineTopicRouteInfo", json!(["orders"])).await;
    assert_eq!(route["brokerDatas"][0]["cluster"], CLUSTER);

    let group = console.call("examineConsumerConnectionInfo", json!(["billing"])).await;
    assert_eq!(group["messageModel"], "CLUSTERING");
    assert_eq!(group["connectionSet"][0]["clientId"], cluster.broker.admin().members("billing").await[0]);
    let is_listed = |producers: &Value| producers["data"]["producers"][0]["language"] == "GO";
    console.call_until("getAllProducerInfo", json!([address]), is_listed).await;
}

/// Keeps messages flowing until the rates of the last 10 s show it.
async fn runtime_info_under_load(console: &mut Console, cluster: &Cluster) -> BTreeMap<String, String> {
    let shows_traffic = |info: &Value| {
        let latest = |key: &str| info["table"][key].as_str()?.split(' ').next()?.parse::<f64>().ok();
        ["putTps", "getFoundTps", "getTotalTps", "getTransferredTps"].iter().all(|key| latest(key) > Some(0.0))
    };
    let load = async {
        loop {
            cluster.broker.admin().call_ok(Admin::send_request("orders", 0, "load")).await;
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
    };
    let asked = console.call_until("fetchBrokerRuntimeStats", json!([cluster.broker.address()]), shows_traffic);
    tokio::select! {
        mut info = asked => serde_json::from_value(info["table"].take()).unwrap(),
        never = load => never,
    }
}

fn assert_readable(info: &BTreeMap<String, String>) {
    let value = |key: &str| info.get(key).unwrap_or_else(|| panic!("no {key} in {info:#?}")).as_str();
    let is_integer = |text: &str| text.parse::<i64>().is_ok();
    // Java reads neither "inf" nor an empty word.
    let is_decimal = |text: &str| text.parse::<f64>().is_ok_and(f64::is_finite);
    let is_unit = |text: &str| ["B", "KiB", "MiB", "GiB", "TiB", "PiB"].contains(&text);
    let expect = |key: &str, form: &dyn Fn(&str) -> bool| assert!(form(value(key)), "{key} is {:?}", value(key));

    INTEGERS.split_whitespace().for_each(|key| expect(key, &is_integer));
    DECIMALS.split_whitespace().for_each(|key| expect(key, &is_decimal));
    RATES.iter().for_each(|key| expect(key, &|rates| rates.trim_end().split(' ').all(is_decimal)));
    expect("brokerVersionDesc", &|version| version.contains(char::is_numeric));
    expect("runtime", &|uptime| uptime.contains("seconds"));
    expect("remainHowManyDataToFlush", &|size| size.split_once(' ').is_some_and(|(number, _)| is_decimal(number)));
    expect("commitLogDirCapacity", &|capacity| match capacity.split(' ').collect::<Vec<_>>()[..] {
        ["Total", ":", total, total_unit, "Free", ":", free, free_unit] => {
            let units = [total_unit.strip_suffix(','), free_unit.strip_suffix('.')];
            is_decimal(total) && is_decimal(free) && units.iter().all(|unit| unit.is_some_and(is_unit))
        }
        _ => false,
    });
    // Apache says "null" for its first minute.
    let is_bucket = |bucket: &str| bucket.split_once("]:").is_some_and(|(_, count)| count.parse::<i32>().is_ok());
    expect("putMessageDistributeTime", &|times| times == "null" || times.trim_end().split(' ').all(is_bucket));
    for key in info.keys().filter(|key| key.starts_with("scheduleMessageOffset")) {
        expect(key, &|pair| pair.split_once(',').is_some_and(|(done, all)| is_integer(done) && is_integer(all)));
    }
}
