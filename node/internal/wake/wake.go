// Package wake tells a goroutine to look again, without ever blocking the teller.
package wake

// Bell receives once after any number of rings. It is never closed.
type Bell chan struct{}

// New returns a bell that has not rung.
func New() Bell { return make(Bell, 1) }

// Ring wakes whoever waits on the bell, now or next.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}
