package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"sync"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

const bodyBytes, syncThreads, asyncWindow = 1024, 16, 256

// Steady numbered sends and their consumers. tests/src/ledger reads the events.
type traffic struct {
	mutex  sync.Mutex
	events []object
}

func (t *traffic) record(kind string, fields object) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.events = append(t.events, object{"at": time.Now().UnixMilli(), "what": object{kind: fields}})
}

func (t *traffic) take() []object {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	taken := append([]object{}, t.events...)
	t.events = nil
	return taken
}

type report = func(context.Context, *primitive.SendResult, error)

func (t *traffic) start(s *sender, r *request) error {
	// When an async send times out, the client goes on to read the missing response, which would end the process.
	primitive.PanicHandler = func(cause any) { log.Print("the client panicked: ", cause) }
	for topic, ordered := range map[string]bool{r.Topic: false, r.OrderedTopic: true} {
		if err := t.consume(s.settings, topic, ordered); err != nil {
			return err
		}
	}
	if err := s.start(); err != nil {
		return err
	}
	ctx, fifth := context.Background(), time.Duration(5*float64(time.Second)/r.Rate)
	sendSync := func(message *primitive.Message, done report) {
		result, err := s.producer.SendSync(ctx, message)
		done(ctx, result, err)
	}
	go t.every(fifth/3, "sync", syncThreads, r.Topic, sendSync)
	go t.every(fifth, "ordered", 1, r.OrderedTopic, sendSync)
	go t.every(fifth, "async", asyncWindow, r.Topic, func(message *primitive.Message, done report) {
		if err := s.producer.SendAsync(ctx, done, message); err != nil {
			done(ctx, nil, err)
		}
	})
	return nil
}

func (t *traffic) consume(settings *settings, topic string, ordered bool) error {
	push, err := rocketmq.NewPushConsumer(settings.forConsumer(topic,
		consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset), consumer.WithConsumerOrder(ordered))...)
	if err != nil {
		return err
	}
	listener := func(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		for _, m := range messages {
			body := strings.TrimRight(string(m.Body), " ")
			t.record("Delivered", object{"ordered": ordered, "body": body, "broker": m.Queue.BrokerName,
				"queue": m.Queue.QueueId, "offset": m.QueueOffset})
		}
		return consumer.ConsumeSuccess, nil
	}
	if err := push.Subscribe(topic, consumer.MessageSelector{}, listener); err != nil {
		return err
	}
	return push.Start()
}

// A turn that finds `limit` sends open is skipped, so that no burst follows an outage.
func (t *traffic) every(period time.Duration, stream string, limit int, topic string, send func(*primitive.Message, report)) {
	open, next := make(chan struct{}, limit), 0
	for range time.Tick(period) {
		select {
		case open <- struct{}{}:
		default:
			continue
		}
		number, began, once := next, time.Now().UnixMilli(), new(sync.Once)
		next++
		message := primitive.NewMessage(topic, []byte(fmt.Sprintf("%-*s", bodyBytes, fmt.Sprint(stream, "-", number))))
		go send(message, func(_ context.Context, result *primitive.SendResult, err error) {
			// After an error the client may call back twice.
			once.Do(func() {
				if err == nil && result.Status != primitive.SendOK {
					err = errors.New(sendStatuses[result.Status])
				}
				if err != nil {
					t.record("Failed", object{"stream": stream, "began": began, "error": err.Error()})
				} else {
					t.record("Acked", object{"stream": stream, "number": number, "broker": result.MessageQueue.BrokerName,
						"queue": result.MessageQueue.QueueId, "offset": result.QueueOffset})
				}
				<-open
			})
		})
	}
}
