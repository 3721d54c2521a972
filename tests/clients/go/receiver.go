package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

// At most one subscription, whose messages are kept until they are asked for, and single pulls.
type receiver struct {
	settings     *settings
	push         rocketmq.PushConsumer
	lite, puller rocketmq.PullConsumer
	sender       *sender
	inbox        inbox
}

func (c *receiver) subscribe(r *request) (err error) {
	if c.push != nil || c.lite != nil {
		return errors.New("already subscribed")
	}
	selector := consumer.MessageSelector{Type: consumer.TAG, Expression: r.Filter}
	if r.SQL {
		selector.Type = consumer.SQL92
	}
	options := c.settings.forConsumer(r.Group)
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
	if r.MaxRetries != nil {
		options = append(options, consumer.WithMaxReconsumeTimes(*r.MaxRetries))
	}
	if c.settings.traced {
		options = append(options, consumer.WithTrace(c.settings.trace()))
	}
	push, err := rocketmq.NewPushConsumer(options...)
	if err != nil {
		return err
	}
	listener := func(ctx context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		return c.consume(ctx, r.Style, messages[0]), nil
	}
	if err := push.Subscribe(r.Topic, selector, listener); err != nil {
		return err
	}
	c.push = push
	return push.Start()
}

func (c *receiver) consume(ctx context.Context, style string, message *primitive.MessageExt) consumer.ConsumeResult {
	if style == "replying" {
		message.WithProperty("replied", c.sender.reply(message))
	}
	c.inbox.keep(message)
	// A property that is absent counts as 0.
	failures, _ := strconv.Atoi(message.GetProperty("failures"))
	if int(message.ReconsumeTimes) >= failures {
		return consumer.ConsumeSuccess
	}
	if concurrently, ok := primitive.GetConcurrentlyCtx(ctx); ok {
		concurrently.DelayLevelWhenNextConsume, _ = strconv.Atoi(message.GetProperty("retryLevel"))
		return consumer.ConsumeRetryLater
	}
	return consumer.SuspendCurrentQueueAMoment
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

func (c *receiver) received() []object {
	for c.lite != nil {
		polled, err := c.lite.Poll(context.Background(), time.Millisecond)
		if err != nil {
			break
		}
		c.inbox.keep(polled.GetMsgList()...)
		c.lite.ACK(context.Background(), polled, consumer.ConsumeSuccess)
	}
	return c.inbox.take()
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
			c.settings.forConsumer("pullers")...)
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
