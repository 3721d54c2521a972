apiVersion: v2
name: gantry
description: The Gantry operator, which runs RocketMQ clusters
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.33.0-0"
keywords: [rocketmq, messaging, operator]
