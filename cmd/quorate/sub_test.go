package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/quorate/quorate/node/client"
)

func TestAnEventCannotActOnATerminal(t *testing.T) {
	const acting = "\x1b\x7f\u009b\u202e\U000e0001"
	const text = "é" + acting + "31m"
	for _, asJSON := range []bool{false, true} {
		var out strings.Builder
		p := printer{out: bufio.NewWriter(&out), json: asJSON, terminal: true}
		if err := errors.Join(p.print(client.Event{Body: []byte(text), Attributes: map[string]string{text: text}}), p.out.Flush()); err != nil {
			t.Fatal(err)
		}
		if strings.ContainsAny(out.String(), acting) {
			t.Errorf("the terminal gets %q", out.String())
		}
		var line struct{ Body string }
		if err := json.Unmarshal([]byte(out.String()), &line); asJSON && (err != nil || line.Body != text) {
			t.Errorf("%q decodes to %q, %v", out.String(), line.Body, err)
		}
	}
}
