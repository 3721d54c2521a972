package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

// At most one subscription, whose messages are kept until they are asked for, and single pulls.
type receiver struct {
	nameservers  primitive.NamesrvAddr
	push         rocketmq.PushConsumer
	lite, puller rocketmq.PullConsumer
	mutex        sync.Mutex
	inbox        []object
}

func (c *receiver) subscribe(r *request) (err error) {
	if c.push != nil || c.lite != nil {
		return errors.New("already subscribed")
	}
	selector := consumer.MessageSelector{Type: consumer.TAG, Expression: r.Filter}
	if r.SQL {
		selector.Type = consumer.SQL92
	}
	options := []consumer.Option{consumer.WithNameServer(c.nameservers), consumer.WithGroupName(r.Group)}
	if !r.FromLast {
		options = append(options, consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset))
	}
	switch r.Style {
	case "lite":
		c.lite, err = startPullConsumer(r.Topic, selector, options...)
		return err
	case "broadcast":
		options = append(options, consumer.WithConsumerModel(consumer.BroadCasting))
	case "orderly":
		options = append(options, consumer.WithConsumerOrder(true))
	}
	push, err := rocketmq.NewPushConsumer(options...)
	if err != nil {
		return err
	}
	var failedOnce sync.Map
	listener := func(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		if r.Style == "failing" {
			if _, again := failedOnce.LoadOrStore(messages[0].MsgId, true); !again {
				return consumer.ConsumeRetryLater, nil
			}
		}
		c.keep(messages)
		return consumer.ConsumeSuccess, nil
	}
	if err := push.Subscribe(r.Topic, selector, listener); err != nil {
		return err
	}
	c.push = push
	return push.Start()
}

func startPullConsumer(topic string, selector consumer.MessageSelector, options ...consumer.Option) (rocketmq.PullConsumer, error) {
	pull, err := rocketmq.NewPullConsumer(options...)
	if err != nil {
		return nil, err
	}
	if err := pull.Subscribe(topic, selector); err != nil {
		return nil, err
	}
	return pull, pull.Start()
}

func (c *receiver) keep(messages []*primitive.MessageExt) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.inbox = append(c.inbox, describe(messages)...)
}

func (c *receiver) received() []object {
	for c.lite != nil {
		polled, err := c.lite.Poll(context.Background(), time.Millisecond)
		if err != nil {
			break
		}
		c.keep(polled.GetMsgList())
		c.lite.ACK(context.Background(), polled, consumer.ConsumeSuccess)
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	messages := append([]object{}, c.inbox...)
	c.inbox = nil
	return messages
}

func (c *receiver) unsubscribe() error {
	push, lite := c.push, c.lite
	c.push, c.lite = nil, nil
	if lite != nil {
		return lite.Shutdown()
	}
	if push == nil {
		return nil
	}
	return push.Shutdown()
}

var pullStatuses = map[primitive.PullStatus]string{
	primitive.PullFound:         "FOUND",
	primitive.PullNoNewMsg:      "NO_NEW_MSG",
	primitive.PullNoMsgMatched:  "NO_MATCHED_MSG",
	primitive.PullOffsetIllegal: "OFFSET_ILLEGAL",
}

// The client fixes a pull consumer's topic and filter when it starts, so those of the first pull stay.
func (c *receiver) pull(r *request) (answer object, err error) {
	if c.puller == nil {
		c.puller, err = startPullConsumer(r.Topic, consumer.MessageSelector{Type: consumer.TAG, Expression: r.Filter},
			consumer.WithNameServer(c.nameservers), consumer.WithGroupName("pullers"))
		if err != nil {
			return nil, err
		}
	}
	result, err := c.puller.PullFrom(context.Background(), r.queue(), r.Offset, 32)
	if err != nil {
		return nil, err
	}
	return object{
		"status": pullStatuses[result.Status], "next": result.NextBeginOffset,
		"min": result.MinOffset, "max": result.MaxOffset, "messages": describe(result.GetMessageExts()),
	}, nil
}

func describe(messages []*primitive.MessageExt) []object {
	all := []object{}
	for _, m := range messages {
		all = append(all, object{
			"topic": m.Topic, "queue": describeQueue(m.Queue), "offset": m.QueueOffset, "id": m.MsgId,
			"offset_id": m.OffsetMsgId, "body": string(m.Body), "flag": m.Flag, "properties": m.GetProperties(),
			"stored_size": m.StoreSize, "store_time": m.StoreTimestamp,
		})
	}
	return all
}
