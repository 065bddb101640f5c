package client

import (
	"slices"
	"time"

	"github.com/quorate/quorate/protocols/quorum"
)

const (
	// A job is late by what it takes beyond slower times the last of the fast providers.
	slower = 4
	// slack is how late a provider's jobs may be in all, unless one is on time.
	slack = time.Second
	// restFactor times as long as a slow job took, its provider then gets no work.
	restFactor = 20
)

// pace rests the providers of a stage that are much slower than the others.
type pace struct {
	took  [quorum.MaxNodes]time.Duration // for its last job
	late  [quorum.MaxNodes]time.Duration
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
	var fast []time.Duration
	for other := range (ready &^ p.resting(ready, now)).Nodes() {
		if t := p.took[other]; t > 0 && took > slower*t {
			fast = append(fast, t)
		}
	}
	if len(fast) <= liars {
		p.late[n] = 0
		return false
	}
	slices.Sort(fast)
	if p.late[n] += took - slower*fast[liars]; p.late[n] > slack {
		p.until[n] = now.Add(restFactor * took)
	}
	return p.late[n] > slack
}

// recall ends the rest of nodes that the run cannot do without.
func (p *pace) recall(nodes quorum.Set) {
	for n := range nodes.Nodes() {
		p.until[n] = time.Time{}
	}
}
