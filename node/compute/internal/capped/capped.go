// Package capped bounds what is kept of an untrusted program's output.
package capped

// Writer keeps the first Most bytes that are written to it, and drops the rest.
type Writer struct {
	Most int
	Data []byte
}

func (w *Writer) Write(p []byte) (int, error) {
	w.Data = append(w.Data, p[:min(len(p), w.Most-len(w.Data))]...)
	return len(p), nil
}
