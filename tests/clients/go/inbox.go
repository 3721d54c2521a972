package main

import (
	"sync"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"
)

// Messages that are kept until they are asked for.
type inbox struct {
	mutex    sync.Mutex
	messages []object
}

func (i *inbox) keep(messages ...*primitive.MessageExt) {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	i.messages = append(i.messages, describe(messages)...)
}

func (i *inbox) take() []object {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	messages := append([]object{}, i.messages...)
	i.messages = nil
	return messages
}

func describe(messages []*primitive.MessageExt) []object {
	all := []object{}
	for _, m := range messages {
		all = append(all, object{
			"topic": m.Topic, "queue": describeQueue(m.Queue), "offset": m.QueueOffset, "id": m.MsgId,
			"offset_id": m.OffsetMsgId, "body": string(m.Body), "flag": m.Flag, "properties": m.GetProperties(),
			"stored_size": m.StoreSize, "store_time": m.StoreTimestamp, "born_time": m.BornTimestamp,
			"arrival_time": time.Now().UnixMilli(), "retries": m.ReconsumeTimes,
		})
	}
	return all
}
