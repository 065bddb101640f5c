package threshold

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
)

// renderings returns v as fmt, slog and JSON show it, alone and nested.
func renderings(v any) string {
	var out strings.Builder
	timeless := &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}}
	for _, v := range []any{v, []any{v}, struct{ Field any }{v}, map[string]any{"key": v}} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d"} {
			fmt.Fprintf(&out, verb+"\n", v)
		}
		slog.New(slog.NewTextHandler(&out, timeless)).Info("", "v", v)
		slog.New(slog.NewJSONHandler(&out, timeless)).Info("", "v", v)
		encoded, err := json.Marshal(v)
		fmt.Fprintln(&out, string(encoded), err)
	}
	return out.String()
}

func TestOutputDoesNotDependOnSecrets(t *testing.T) {
	secrets := func(fill byte) []any {
		b := bytes.Repeat([]byte{fill}, 32)
		seed, share, keyShare := Seed(b), Share{2, b}, must(ParseKeyShare(slices.Concat([]byte{1, 2}, b)))
		return []any{seed, &seed, share, &share, *keyShare, keyShare}
	}
	others := secrets(2)
	for i, secret := range secrets(1) {
		if got := renderings(secret); got != renderings(others[i]) || !strings.Contains(got, "(redacted)") {
			t.Errorf("%T shows:\n%s", secret, got)
		}
	}
}
