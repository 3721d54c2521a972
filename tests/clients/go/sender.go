package main

import (
	"context"
	"sync"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

const replyTimeout = 20 * time.Second

// A producer with default settings, started at first use.
type sender struct {
	settings     *settings
	starting     sync.Mutex
	producer     rocketmq.Producer
	transactions transactions
}

// The client's default selector, except for a message that names its queue.
type namedOrNext struct{ next producer.QueueSelector }

func (s namedOrNext) Select(m *primitive.Message, all []*primitive.MessageQueue, last string) *primitive.MessageQueue {
	if m.Queue != nil {
		return m.Queue
	}
	return s.next.Select(m, all, last)
}

func (s *sender) start() (err error) {
	s.starting.Lock()
	defer s.starting.Unlock()
	if s.producer != nil {
		return nil
	}
	options := s.settings.forProducer("producers",
		producer.WithQueueSelector(namedOrNext{producer.NewRoundRobinQueueSelector()}))
	if s.settings.traced {
		options = append(options, producer.WithTrace(s.settings.trace()))
	}
	s.producer, err = rocketmq.NewProducer(options...)
	if err != nil {
		return err
	}
	return s.producer.Start()
}

// One outcome per call of the client: a batch is one call, and a one-way send has an outcome only if it fails.
func (s *sender) send(r *request) ([]object, error) {
	if r.Mode == "transaction" {
		return s.transact(r)
	}
	if err := s.start(); err != nil {
		return nil, err
	}
	ctx, outcomes := context.Background(), []object{}
	if r.Mode == "batch" {
		return append(outcomes, receipt(s.producer.SendSync(ctx, messages(r)...))), nil
	}
	var pending []chan object
	for _, message := range messages(r) {
		switch r.Mode {
		case "oneway":
			if err := s.producer.SendOneWay(ctx, message); err != nil {
				outcomes = append(outcomes, outcome(nil, err))
			}
		case "async":
			// After an error the client calls back twice.
			done := make(chan object, 2)
			pending = append(pending, done)
			report := func(_ context.Context, result *primitive.SendResult, err error) { done <- receipt(result, err) }
			if err := s.producer.SendAsync(ctx, report, message); err != nil {
				done <- outcome(nil, err)
			}
		default:
			outcomes = append(outcomes, receipt(s.producer.SendSync(ctx, message)))
		}
	}
	for _, done := range pending {
		outcomes = append(outcomes, <-done)
	}
	return outcomes, nil
}

func (s *sender) transact(r *request) ([]object, error) {
	if err := s.transactions.start(s.settings); err != nil {
		return nil, err
	}
	outcomes := []object{}
	for _, message := range messages(r) {
		if result, err := s.transactions.producer.SendMessageInTransaction(context.Background(), message); err != nil {
			outcomes = append(outcomes, outcome(nil, err))
		} else {
			outcomes = append(outcomes, receipt(result.SendResult, nil))
		}
	}
	return outcomes, nil
}

func (s *sender) request(r *request) (object, error) {
	if err := s.start(); err != nil {
		return nil, err
	}
	reply, err := s.producer.Request(context.Background(), replyTimeout, messages(r)[0])
	if err != nil {
		return nil, err
	}
	return object{"body": string(reply.Body), "properties": reply.GetProperties()}, nil
}

// Returns how the send of the reply ended.
func (s *sender) reply(question *primitive.MessageExt) string {
	if err := s.start(); err != nil {
		return err.Error()
	}
	reply, err := consumer.CreateReplyMessage(question, nil)
	if err != nil {
		return err.Error()
	}
	// CreateReplyMessage does not keep the body that it is given.
	reply.Body = append([]byte("re: "), question.Body...)
	result, err := s.producer.SendSync(context.Background(), reply)
	if err != nil {
		return err.Error()
	}
	return sendStatuses[result.Status]
}

func messages(r *request) (all []*primitive.Message) {
	for _, fields := range r.Messages {
		message := primitive.NewMessage(r.Topic, []byte(fields.Body))
		message.Flag, message.Queue = fields.Flag, r.queue()
		message.WithTag(fields.Tag)
		message.WithProperty(primitive.PropertyKeys, fields.Keys)
		for name, value := range fields.Properties {
			message.WithProperty(name, value)
		}
		all = append(all, message)
	}
	return all
}

var sendStatuses = map[primitive.SendStatus]string{
	primitive.SendOK:                "SEND_OK",
	primitive.SendFlushDiskTimeout:  "FLUSH_DISK_TIMEOUT",
	primitive.SendFlushSlaveTimeout: "FLUSH_SLAVE_TIMEOUT",
	primitive.SendSlaveNotAvailable: "SLAVE_NOT_AVAILABLE",
}

func receipt(result *primitive.SendResult, err error) object {
	if err != nil {
		return outcome(nil, err)
	}
	return outcome(object{
		"status": sendStatuses[result.Status], "id": result.MsgID, "offset_id": result.OffsetMsgID,
		"offset": result.QueueOffset, "queue": describeQueue(result.MessageQueue),
	}, nil)
}

func describeQueue(queue *primitive.MessageQueue) object {
	return object{"broker": queue.BrokerName, "id": queue.QueueId}
}
