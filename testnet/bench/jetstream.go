package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const replicas = 3

// freePorts returns ports of the loopback address that nothing listened on a moment ago.
func freePorts(count int) (ports []string, err error) {
	for range count {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer func() { _ = l.Close() }()
		ports = append(ports, strconv.Itoa(l.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}

// startNATS starts a cluster of the nats-server on PATH, and returns where clients reach it.
func startNATS(s *session, c *channel) (urls []string, err error) {
	ports, err := freePorts(2 * replicas)
	if err != nil {
		return nil, err
	}
	for _, port := range ports {
		urls = append(urls, "nats://127.0.0.1:"+port)
	}
	for i := range replicas {
		name := fmt.Sprint("nats", i, "-", ports[i])
		server := exec.Command("nats-server", "-js", "-sd", filepath.Join(s.net.Dir, name), "-n", name, "-a", "127.0.0.1", "-p", ports[i],
			"--cluster_name", "bench", "--cluster", urls[replicas+i], "--routes", strings.Join(urls[replicas:], ","))
		if err := server.Start(); err != nil {
			return nil, err
		}
		c.closers = append(c.closers, func() error {
			err := server.Process.Kill()
			_ = server.Wait() // it says only that it was killed
			return err
		})
	}
	return urls[:replicas], nil
}

// jetStream is a stream with three replicas on disk and NATS's defaults: no TLS, no
// signatures, and no sync before an acknowledgement. Its consumers acknowledge nothing.
func jetStream(ctx context.Context, s *session, c *channel) error {
	const subject = "bench"
	urls, err := startNATS(s, c)
	if err != nil {
		return err
	}
	connect := func(url string) (jetstream.JetStream, error) {
		conn, err := nats.Connect(url, nats.RetryOnFailedConnect(true), nats.ReconnectWait(50*time.Millisecond))
		if err != nil {
			return nil, err
		}
		c.closers = append(c.closers, func() error { conn.Close(); return nil })
		return jetstream.New(conn, jetstream.WithPublishAsyncMaxPending(2*ahead))
	}
	publisher, err := connect(urls[0])
	if err != nil {
		return err
	}
	for { // until the cluster has a leader
		try, cancel := context.WithTimeout(ctx, time.Second)
		_, err := publisher.CreateStream(try, jetstream.StreamConfig{Name: subject, Replicas: replicas, Storage: jetstream.FileStorage})
		if cancel(); err == nil {
			break
		} else if ctx.Err() != nil {
			return errors.Join(ctx.Err(), err)
		}
		time.Sleep(100 * time.Millisecond)
	}
	for i := range c.receive {
		js, err := connect(urls[i%replicas])
		if err != nil {
			return err
		}
		consumer, err := js.OrderedConsumer(ctx, subject, jetstream.OrderedConsumerConfig{})
		if err != nil {
			return err
		}
		messages, err := consumer.Messages(jetstream.PullMaxMessages(ahead))
		if err != nil {
			return err
		}
		c.receive[i] = func(ctx context.Context) ([]byte, error) {
			m, err := messages.Next(jetstream.NextContext(ctx))
			if err != nil {
				return nil, err
			}
			return m.Data(), nil
		}
	}
	c.senders, c.send = 1, func(_ context.Context, body []byte) error {
		_, err := publisher.PublishAsync(subject, body)
		return err
	}
	return nil
}
