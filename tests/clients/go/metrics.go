package main

import (
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"time"
)

const metricsGroup = "external.metrics.k8s.io/v1beta1"

// Kubernetes' external metrics API with one metric, `load`, whose value is in a file. It runs in a test's pod.
func serveMetrics(valueFile string) error {
	answer := func(w http.ResponseWriter, body object) {
		w.Header().Set("Content-Type", "application/json")
		json.NewEncoder(w).Encode(body)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("/apis/"+metricsGroup, func(w http.ResponseWriter, _ *http.Request) {
		load := object{"name": "load", "namespaced": true, "kind": "ExternalMetricValueList", "verbs": []string{"get"}}
		answer(w, object{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": metricsGroup, "resources": []object{load}})
	})
	routes.HandleFunc("/apis/"+metricsGroup+"/namespaces/", func(w http.ResponseWriter, _ *http.Request) {
		value, err := os.ReadFile(valueFile)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		item := object{"metricName": "load", "timestamp": time.Now().UTC(), "value": strings.TrimSpace(string(value))}
		answer(w, object{"kind": "ExternalMetricValueList", "apiVersion": metricsGroup, "items": []object{item}})
	})
	listener, err := net.Listen("tcp", ":8443")
	if err != nil {
		return err
	}
	// It brings a certificate of its own.
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: routes}}
	server.StartTLS()
	select {}
}
