package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// ourRun is a workload on Quorate. It gives a figure for each trial.
type ourRun func(context.Context, *session) ([]float64, error)

type workload struct {
	name   string
	layout layout
	unit   unit
	run    ourRun
	peer   system
	theirs peerRun
	target float64 // the ratio to reach, or zero
}

// targets are the workloads of a plain run, in order.
var targets = []struct {
	name  string
	ratio float64
}{
	{"lock:1", 2}, {"lock:64", 4}, {"lock-processes:8", 2}, {"contend:16", 4},
	{"read:64", 3}, {"read-once:64", 2}, {"read:1", 1.2}, {"write:64", 2}, {"write:1", 2}, {"rmw:64", 1}, {"cli", 3},
	{"rss", 1 / 1.5}, {"kill", 20}, {"freeze", 20}, {"large:1GiB", 0},
}

// counted are named KIND:N, in which N is one by default.
var counted = map[string]func(n int) workload{
	"lock": func(n int) workload {
		return workload{unit: unitFor(n), run: looping(n, (*session).lock), peer: etcd, theirs: onEtcd(n, (*etcdSession).lock)}
	},
	"lock-processes": func(n int) workload {
		return workload{unit: perSecond, run: ourProcesses(n), peer: etcd, theirs: etcdProcesses(n)}
	},
	"contend": func(n int) workload {
		return workload{unit: perSecond, run: looping(n, (*session).contend), peer: etcd, theirs: onEtcd(n, (*etcdSession).contend)}
	},
	"read": func(n int) workload {
		return workload{unit: unitFor(n), run: filled(n, (*session).read), peer: vault, theirs: onVault(n, (*vaultSession).read)}
	},
	"read-once": func(n int) workload {
		return workload{unit: perSecond, run: readOnce(n), peer: vault, theirs: onVault(n, (*vaultSession).read)}
	},
	"write": func(n int) workload {
		return workload{unit: unitFor(n), run: writing(n, (*session).write), peer: vault, theirs: onVault(n, (*vaultSession).write)}
	},
	"rmw": func(n int) workload {
		return workload{unit: unitFor(n), run: filled(n, (*session).update), peer: etcd, theirs: onEtcd(n, (*etcdSession).update)}
	},
	"cli": func(n int) workload {
		w := workload{unit: unitFor(n), run: filled(n, (*session).commandGet)}
		if n == 1 {
			w.peer, w.theirs = vault, vaultCommand
		}
		return w
	},
	"cli-write": func(n int) workload { return workload{unit: unitFor(n), run: writing(n, (*session).commandPut)} },
	"cli-lock":  func(n int) workload { return workload{unit: unitFor(n), run: looping(n, (*session).commandLock)} },
	"gateway": func(n int) workload {
		return workload{unit: unitFor(n), run: throughGateway(n, filled, (*gateway).read)}
	},
	"gateway-write": func(n int) workload {
		return workload{unit: unitFor(n), run: throughGateway(n, writing, (*gateway).write)}
	},
	"gateway-lock": func(n int) workload {
		return workload{unit: unitFor(n), run: throughGateway(n, looping, (*gateway).lock)}
	},
	"drain": func(n int) workload { return workload{unit: millis, run: drain(n)} },
	"names": func(n int) workload { return workload{unit: mebibytes, run: lockedOnce(n)} },
	"tickets": func(n int) workload {
		return workload{unit: millis, run: ticketed(n), layout: layout{own: "tickets" + strconv.Itoa(n)}}
	},
	"objects": func(n int) workload {
		return workload{unit: millis, run: among(n), layout: layout{own: "objects" + strconv.Itoa(n)}}
	},
	"reshare":    func(n int) workload { return workload{unit: millis, run: asAdmin(n, reshare)} },
	"member-add": func(n int) workload { return workload{unit: millis, run: asAdmin(n, addMember)} },
	"events":     func(n int) workload { return workload{unit: perSecond, run: delivering(ahead, ourEvents(n))} },
	"runs":       func(n int) workload { return workload{unit: perSecond, run: runsAtOnce(n)} },
	"run-memory": func(n int) workload { return workload{unit: mebibytes, run: runMemory(n)} },
}

var plain = map[string]workload{
	"rss":              {unit: mebibytes, run: loadedMemory, peer: etcd, theirs: etcdMemory, layout: layout{own: "rss"}},
	"peak":             {unit: mebibytes, run: memory(peakMemory)},
	"kill":             {unit: millis, run: stall(syscall.SIGKILL), peer: etcd, theirs: etcdStall(syscall.SIGKILL)},
	"freeze":           {unit: millis, run: stall(syscall.SIGSTOP), peer: etcd, theirs: etcdStall(syscall.SIGSTOP)},
	"commands":         {run: otherCommands, layout: layout{own: "commands"}},
	"flooded":          {unit: millis, run: flooded},
	"large:1GiB":       {run: roundTrip(1<<30, false), layout: layout{own: "large"}},
	"large-kill:1GiB":  {run: roundTrip(1<<30, true), layout: layout{own: "large"}},
	"large-kill:10GiB": {run: roundTrip(10<<30, true), layout: layout{own: "large"}},
	"audit-query":      {unit: millis, run: auditQuery, layout: layout{own: "audit"}},
	"run:vote":         {unit: perSecond, run: runChain()},
	"run:sample":       {unit: perSecond, run: runChain("--sample", "0.2")},
	"run:no-replay":    {unit: perSecond, run: runChain("--sample", "0")},
	"run:jq":           {unit: perSecond, run: plainJQ},
	"cli-events":       {unit: perSecond, run: delivering(ahead, commandEvents)},
	"events-gossipsub": {unit: perSecond, run: delivering(ahead, bareGossip)},
	"events-jetstream": {unit: perSecond, run: delivering(ahead, jetStream)},
	"event:1":          {unit: millis, run: delivering(1, ourEvents(1))},
}

// unitFor gives a lone caller's latency, and the rate of several.
func unitFor(callers int) unit {
	if callers == 1 {
		return millis
	}
	return perSecond
}

func workloadNames() string {
	return fmt.Sprintf("With :N for a count: %s\nOthers: %s\nAfter a name, @NODES sets the swarm's size. +50ms puts all hosts that far apart, +slow one node, and +KIND makes one lie.",
		strings.Join(slices.Sorted(maps.Keys(counted)), " "), strings.Join(slices.Sorted(maps.Keys(plain)), " "))
}

var workloadName = regexp.MustCompile(`^(([a-z-]+)(?::([\w-]+))?)(?:@([1-9]\d?))?(?:\+(.+))?$`)

func choose(list []string) (chosen []workload, err error) {
	if len(list) == 0 {
		for _, t := range targets {
			list = append(list, t.name)
		}
	}
	for _, name := range list {
		parts := workloadName.FindStringSubmatch(name)
		if parts == nil {
			parts = make([]string, 6)
		}
		w, known := plain[parts[1]]
		if n, err := strconv.Atoi(cmp.Or(parts[3], "1")); !known && err == nil && n > 0 && counted[parts[2]] != nil {
			w, known = counted[parts[2]](n), true
		}
		if !known {
			return nil, fmt.Errorf("there is no workload %q; see -help", name)
		}
		w.name = name
		w.layout.nodes, _ = strconv.Atoi(parts[4]) // none is the default
		if w.layout.vary(parts[5]); parts[1] != name {
			w.peer = ""
		}
		for _, t := range targets {
			if t.name == name {
				w.target = t.ratio
			}
		}
		chosen = append(chosen, w)
	}
	return chosen, nil
}
