// Drives the official Go client: one JSON request per line in, one JSON answer per line out.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"runtime/debug"
	"strings"

	"github.com/apache/rocketmq-client-go/v2/primitive"
)

type request struct {
	Verb, Topic, Mode, Group, Style, Filter string
	Body                                    string
	SQL, Commit, Traced                     bool
	MaxRetries                              *int32 `json:"max_retries"`
	FromLast                                bool   `json:"from_last"`
	Offset                                  int64
	OrderedTopic                            string `json:"ordered_topic"`
	AccessKey                               string `json:"access_key"`
	SecretKey                               string `json:"secret_key"`
	Rate                                    float64
	Queue                                   *struct {
		Broker string
		ID     int
	}
	Messages []struct {
		Body, Tag, Keys string
		Flag            int32
		Properties      map[string]string
	}
}

type object = map[string]any

func (r *request) queue() *primitive.MessageQueue {
	if r.Queue == nil {
		return nil
	}
	return &primitive.MessageQueue{Topic: r.Topic, BrokerName: r.Queue.Broker, QueueId: r.Queue.ID}
}

func outcome(value any, err error) object {
	if err != nil {
		return object{"Err": err.Error()}
	}
	return object{"Ok": value}
}

func version() (string, error) {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range info.Deps {
			if strings.Contains(module.Path, "rocketmq-client-go") {
				return module.Version, nil
			}
		}
	}
	return "", errors.New("the binary does not record the client's version")
}

func main() {
	if len(os.Args) == 3 && os.Args[1] == "--metrics-api" {
		log.Fatal(serveMetrics(os.Args[2]))
	}
	if len(os.Args) != 2 {
		log.Fatal("usage: go-driver NAMESERVER | --metrics-api FILE")
	}
	// The client's own check of the address, as in its quick start. Without one it would ask an outside host.
	nameservers, err := primitive.NewNamesrvAddr(strings.Split(os.Args[1], ";")...)
	if err != nil {
		log.Fatalf("the client rejects the nameserver address %q: %v", os.Args[1], err)
	}
	settings := &settings{nameservers: nameservers}
	sender := &sender{settings: settings}
	receiver := &receiver{settings: settings, sender: sender}
	traffic := &traffic{}
	requests, answers := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	os.Stdout = os.Stderr
	for {
		var r request
		if err := requests.Decode(&r); err == io.EOF {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		var answer object
		switch r.Verb {
		case "version":
			answer = outcome(version())
		case "send":
			answer = outcome(sender.send(&r))
		case "settings":
			settings.change(&r)
			answer = outcome(true, nil)
		case "request":
			answer = outcome(sender.request(&r))
		case "decide":
			sender.transactions.decide(&r)
			answer = outcome(true, nil)
		case "checks":
			answer = outcome(sender.transactions.checks.take(), nil)
		case "subscribe":
			answer = outcome(true, receiver.subscribe(&r))
		case "received":
			answer = outcome(receiver.received(), nil)
		case "unsubscribe":
			answer = outcome(true, receiver.unsubscribe())
		case "pull":
			answer = outcome(receiver.pull(&r))
		case "traffic":
			answer = outcome(true, traffic.start(sender, &r))
		case "events":
			answer = outcome(traffic.take(), nil)
		default:
			answer = outcome(nil, fmt.Errorf("the Go client has no %q", r.Verb))
		}
		if err := answers.Encode(answer); err != nil {
			log.Fatal(err)
		}
	}
}
