// Package odd tests that no message from a stranger, a user or one node harms a swarm or its clients.
package odd
