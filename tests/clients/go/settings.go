package main

import (
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

// What the clients that start from now on are given. All else is left at its default.
type settings struct {
	nameservers primitive.NamesrvAddr
	credentials primitive.Credentials
	traced      bool
}

func (s *settings) change(r *request) {
	s.traced = s.traced || r.Traced
	if r.AccessKey != "" {
		s.credentials = primitive.Credentials{AccessKey: r.AccessKey, SecretKey: r.SecretKey}
	}
}

func (s *settings) forProducer(group string, more ...producer.Option) []producer.Option {
	return append(more, producer.WithNameServer(s.nameservers), producer.WithCredentials(s.credentials),
		producer.WithGroupName(group))
}

func (s *settings) forConsumer(group string, more ...consumer.Option) []consumer.Option {
	return append(more, consumer.WithNameServer(s.nameservers), consumer.WithCredentials(s.credentials),
		consumer.WithGroupName(group))
}

func (s *settings) trace() *primitive.TraceConfig {
	return &primitive.TraceConfig{NamesrvAddrs: s.nameservers, Credentials: s.credentials}
}
