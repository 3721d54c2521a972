//! The Kubernetes operator for RocketMQCluster.
