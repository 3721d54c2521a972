//! A RocketMQ nameserver.
