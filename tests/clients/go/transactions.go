package main

import (
	"sync"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

// A transactional producer. A message's outcome is looked up by its body, and is unknown until it is decided.
type transactions struct {
	producer rocketmq.TransactionProducer
	verdicts sync.Map
	checks   inbox
}

func (t *transactions) start(settings *settings) (err error) {
	if t.producer != nil {
		return nil
	}
	// An instance answers checks only for the group that created it, so this one needs its own.
	t.producer, err = rocketmq.NewTransactionProducer(t,
		settings.forProducer("transactors", producer.WithInstanceName(primitive.CreateUniqID()))...)
	if err != nil {
		return err
	}
	return t.producer.Start()
}

func (t *transactions) decide(r *request) {
	verdict := primitive.RollbackMessageState
	if r.Commit {
		verdict = primitive.CommitMessageState
	}
	t.verdicts.Store(r.Body, verdict)
}

func (t *transactions) ExecuteLocalTransaction(message *primitive.Message) primitive.LocalTransactionState {
	if verdict, decided := t.verdicts.Load(string(message.Body)); decided {
		return verdict.(primitive.LocalTransactionState)
	}
	return primitive.UnknowState
}

func (t *transactions) CheckLocalTransaction(message *primitive.MessageExt) primitive.LocalTransactionState {
	verdict := t.ExecuteLocalTransaction(&message.Message)
	t.checks.keep(message)
	return verdict
}
