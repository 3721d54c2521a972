//! Every command of `mqadmin`: run by one of the stories, or left out for a reason.

use std::ops::RangeInclusive;

use gantry_protocol::Command;
use gantry_protocol::code::response;
use gantry_tests::Cluster;

use super::console::Console;
use super::{consumers, messages, modes, resets, setup, statistics, upkeep, users};

const COVERED: [&str; 8] = [
    setup::COMMANDS,
    upkeep::COMMANDS,
    messages::COMMANDS,
    consumers::COMMANDS,
    resets::COMMANDS,
    modes::COMMANDS,
    statistics::COMMANDS,
    users::COMMANDS,
];

const NO_LITE_TOPICS: &str = "there are no lite topics";
const LITE_TOPIC_REQUESTS: RangeInclusive<i32> = 200_074..=200_079;

/// By reason. A command that can reach a broker has the arguments that take it there.
const EXCLUDED: [(&str, &[&str]); 8] = [
    (
        "Gantry has no RocksDB",
        &[
            "exportMetadataInRocksDB",
            "rocksDBConfigToJson -b $broker -t topics",
            "checkRocksdbCqWriteProgress -c $cluster -n $nameserver",
            "switchTimerEngine -b $broker -e R",
        ],
    ),
    (
        "Gantry elects its masters without Apache's controller",
        &[
            "getSyncStateSet",
            "getControllerMetaData",
            "getControllerConfig",
            "updateControllerConfig",
            "electMaster",
            "cleanBrokerMetadata",
            "getBrokerEpoch -c $cluster",
            "resetMasterFlushOffset -b $broker -o 0",
        ],
    ),
    ("there is no container of several brokers", &["addBroker", "removeBroker"]),
    ("there are no static topics", &["updateStaticTopic -c $cluster -t fixed -qn 2", "remappingStaticTopic"]),
    ("it reads a file of Apache's compacted topics", &["dumpCompactionLog"]),
    (
        "they tune how Apache reads its log",
        &[
            "getColdDataFlowCtrInfo -b $broker",
            "updateColdDataFlowCtrGroupConfig -b $broker -g billing -v 1",
            "removeColdDataFlowCtrGroupConfig -b $broker -g billing",
            "setCommitLogReadAheadMode -b $broker -m 1",
        ],
    ),
    (
        NO_LITE_TOPICS,
        &[
            "getBrokerLiteInfo -c $cluster",
            "getParentTopicInfo -p orders",
            "getLiteTopicInfo -p orders -l one",
            "getLiteClientInfo -p orders -g billing -c one",
            "getLiteGroupInfo -p orders -g billing",
            "triggerLiteDispatch -p orders -g billing",
        ],
    ),
    ("messages in flight are kept in the log", &["exportPopRecord -b $broker"]),
];

fn name_in(line: &str) -> &str {
    line.split(' ').next().unwrap()
}

#[tokio::test]
async fn every_command_is_covered_or_told_that_it_is_not_supported() {
    let cluster = Cluster::start("").await;
    cluster.create_topic("orders", 1).await;
    let mut console = Console::of(&cluster);

    let help = console.run("").await;
    let mut offered: Vec<_> = help.lines().skip(1).take_while(|line| !line.is_empty()).map(name_in).collect();
    let excluded = EXCLUDED.iter().flat_map(|(_, commands)| commands.iter().copied().map(name_in));
    let mut listed: Vec<_> = COVERED.iter().flat_map(|names| names.split_whitespace()).chain(excluded).collect();
    offered.sort();
    listed.sort();
    assert_eq!(offered, listed);

    if cluster.is_apache() {
        return;
    }
    for (reason, commands) in EXCLUDED {
        for command in commands.iter().filter(|command| command.contains(' ')) {
            let printed = console.run(&command.replace("$nameserver", &cluster.nameserver.address())).await;
            // The commands for lite topics hide the broker's remark.
            let expected = if reason == NO_LITE_TOPICS { "error" } else { "not supported" };
            assert!(printed.contains(expected), "{reason}, but {command} printed:\n{printed}");
        }
    }
    for code in LITE_TOPIC_REQUESTS {
        let answer = cluster.broker.admin().call(Command::request(code)).await;
        assert_eq!(answer.code, response::REQUEST_CODE_NOT_SUPPORTED);
        assert!(answer.remark.is_some_and(|remark| remark.contains("not supported")), "request {code}");
    }
}
