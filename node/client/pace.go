package client

import (
	"time"

	"github.com/quorate/quorate/protocols/quorum"
)

const (
	// A job is slow if it takes slack longer than slower times another provider's last.
	slack, slower = time.Second, 4
	// restFactor times as long as a slow job took, its provider then gets no work.
	restFactor = 20
)

// pace rests the providers of a stage that are much slower than the others.
type pace struct {
	took  [quorum.MaxNodes]time.Duration // for its last job
	until [quorum.MaxNodes]time.Time
}

// resting returns those among the nodes that are to get no work.
func (p *pace) resting(among quorum.Set, now time.Time) (nodes quorum.Set) {
	for n := range among.Nodes() {
		if now.Before(p.until[n]) {
			nodes |= quorum.Only(n)
		}
	}
	return nodes
}

// record notes how long a job took, and reports whether its provider is to rest. That takes
// more fast ones at work than may lie, so liars cannot get the work to themselves.
func (p *pace) record(n quorum.Node, took time.Duration, ready quorum.Set, liars int, now time.Time) bool {
	p.took[n] = took
	fast := 0
	for other := range (ready &^ p.resting(ready, now)).Nodes() {
		if t := p.took[other]; t > 0 && took > slack+slower*t {
			fast++
		}
	}
	if fast > liars {
		p.until[n] = now.Add(restFactor * took)
	}
	return fast > liars
}

// recall ends the rest of nodes that the run cannot do without.
func (p *pace) recall(nodes quorum.Set) {
	for n := range nodes.Nodes() {
		p.until[n] = time.Time{}
	}
}
