package threshold

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
)

// slog's JSON handler marshals a value that is nested in another without asking
// for its LogValue, so types whose secret is exported refuse to be marshalled.
var errNoJSON = errors.New("a threshold secret cannot be marshalled as JSON")

func writeRedacted(f fmt.State, v slog.LogValuer) {
	_, _ = io.WriteString(f, v.LogValue().String()) // A Formatter has nowhere to report an error.
}

// LogValue hides the seed from slog.
func (Seed) LogValue() slog.Value { return slog.StringValue("seed (redacted)") }

// Format hides the seed from every fmt verb.
func (s Seed) Format(f fmt.State, _ rune) { writeRedacted(f, s) }

// MarshalJSON always fails, to keep the seed out of JSON logs.
func (Seed) MarshalJSON() ([]byte, error) { return nil, errNoJSON }

// LogValue shows slog the index alone.
func (s KeyShare) LogValue() slog.Value {
	return slog.StringValue(fmt.Sprintf("key share %d (redacted)", s.index))
}

// Format shows every fmt verb the index alone.
func (s KeyShare) Format(f fmt.State, _ rune) { writeRedacted(f, s) }

// LogValue shows slog the index alone.
func (s Share) LogValue() slog.Value {
	return slog.StringValue(fmt.Sprintf("share %d (redacted)", s.Index))
}

// Format shows every fmt verb the index alone.
func (s Share) Format(f fmt.State, _ rune) { writeRedacted(f, s) }

// MarshalJSON always fails, to keep the share out of JSON logs.
func (Share) MarshalJSON() ([]byte, error) { return nil, errNoJSON }
