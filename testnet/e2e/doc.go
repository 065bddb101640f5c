// Package e2e tests Quorate through its real binaries, with swarms on loopback.
// It holds only tests. A new one starts from up in harness_test.go.
package e2e
