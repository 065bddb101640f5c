package access

import (
	"runtime"
	"sync"
)

// turns shares a busy node equally among users, however many processes each has. The
// users take turns at the core, one envelope each, and nobody waits while it is free.
type turns struct {
	// core is held for a turn. A channel serves its waiters in order, as a mutex does not.
	core chan struct{}

	mu    sync.Mutex
	lanes map[string]*lane // by the name of a user; strangers share one
}

// lane is where one user's envelopes wait for each other.
type lane struct {
	core     chan struct{}
	next     chan struct{} // held by the one that has, or waits for, the user's turn
	checking chan struct{} // held while a signature is checked
}

func newTurns() *turns { return &turns{core: make(chan struct{}, 1), lanes: map[string]*lane{}} }

func (t *turns) lane(user string) *lane {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lanes[user] == nil {
		t.lanes[user] = &lane{core: t.core, next: make(chan struct{}, 1), checking: make(chan struct{}, runtime.GOMAXPROCS(0))}
	}
	return t.lanes[user]
}

// check runs f, on no more goroutines of one user than there are processors.
func (l *lane) check(f func()) {
	l.checking <- struct{}{}
	defer func() { <-l.checking }()
	f()
}

// take runs f in the user's next turn.
func (l *lane) take(f func()) {
	l.next <- struct{}{}
	defer func() { <-l.next }()
	l.core <- struct{}{}
	defer func() { <-l.core }()
	f()
}
