// Package metrics serves a node's Prometheus metrics and health over HTTP.
package metrics

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"

	"github.com/quorate/quorate/node/access"
	"github.com/quorate/quorate/node/version"
)

const (
	// Off is the address that serves nothing.
	Off = "off"

	maxConnections = 64
	patience       = 10 * time.Second
)

// CheckAddress fails unless the text is HOST:PORT or [Off].
func CheckAddress(text string) error {
	_, port, err := net.SplitHostPort(text)
	if _, portErr := strconv.ParseUint(port, 10, 16); text != Off && errors.Join(err, portErr) != nil {
		return fmt.Errorf("%q is neither HOST:PORT, such as 127.0.0.1:9740, nor %s", text, Off)
	}
	return nil
}

// Source returns a node's health, or false while it is no member of a swarm.
type Source func() (access.Health, bool)

// Server answers /metrics, /healthz and /readyz.
type Server struct {
	// Address is where it listens.
	Address string
	http    *http.Server
	served  chan struct{} // closed when it no longer accepts
}

// Serve returns once it listens. Each server has a registry of its own.
func Serve(address string, source Source) (*Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("serve metrics: %w; give --metrics another address, or %s", err, Off)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(source, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	ok := func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") }
	mux.HandleFunc("GET /healthz", ok)
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		switch h, member := source(); {
		case !member:
			http.Error(w, "it is not yet serving a swarm", http.StatusServiceUnavailable)
		case h.Problem != "":
			http.Error(w, h.Problem, http.StatusServiceUnavailable)
		default:
			ok(w, r)
		}
	})
	s := &Server{listener.Addr().String(), &http.Server{Handler: mux, ReadTimeout: patience, WriteTimeout: patience, MaxHeaderBytes: 16 << 10}, make(chan struct{})}
	go func() {
		defer close(s.served)
		_ = s.http.Serve(netutil.LimitListener(listener, maxConnections)) // it ends with Close
	}()
	return s, nil
}

// Close stops the server.
func (s *Server) Close() error {
	err := s.http.Close()
	<-s.served
	return err
}

// Describe says nothing, since an empty node has fewer metrics than it will.
func (Source) Describe(chan<- *prometheus.Desc) {}

// Collect makes the source a [prometheus.Collector].
func (source Source) Collect(out chan<- prometheus.Metric) {
	emit := func(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("quorate_"+name, help, nil, labels), kind, value)
	}
	gauge := func(name, help string, value uint64) { emit(prometheus.GaugeValue, name, help, float64(value), nil) }
	flag := func(name, help string, set bool) { gauge(name, help, map[bool]uint64{true: 1}[set]) }

	h, member := source()
	emit(prometheus.GaugeValue, "build_info", "The node's release.", 1, prometheus.Labels{"version": version.String()})
	flag("ready", "Whether the node takes requests.", member && h.Problem == "")
	if !member {
		return
	}
	flag("leader", "Whether the node leads the owners.", h.Leader)
	flag("key_share", "Whether the node has its share of the swarm key.", !h.NoShare)
	flag("members_changing", "Whether a change of members or a resharing is not over.", h.Changing)
	gauge("epoch", "The length of the node's roster.", h.Epoch)
	gauge("journal_backlog_bytes", "The journal that is not yet in the audit log.", h.Backlog)
	gauge("unaudited_entries", "Entries of the audit log that the node has yet to replay.", h.Unaudited)
	gauge("convictions", "Verdicts that the node holds.", uint64(len(h.Convictions)))
	gauge("suspicions", "Oddities of other nodes that no signature proves.", uint64(len(h.Suspicions)))
	gauge("stored_bytes", "What all versions count for against quotas.", h.Stored)
	gauge("sessions", "Client processes that are connected.", uint64(h.Sessions))
	if h.Free != nil {
		gauge("disk_free_bytes", "Free space on the node's disk.", *h.Free)
	}
	for action, count := range h.Messages {
		label := strings.ToLower(strings.TrimPrefix(action.String(), "ACTION_"))
		emit(prometheus.CounterValue, "messages_total", "Users' messages that the node acted on.", float64(count), prometheus.Labels{"action": label})
	}
}
