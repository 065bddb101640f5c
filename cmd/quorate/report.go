package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/quorate/quorate/cmd/internal/cli"
)

// report prints items as JSON lines or, through row, as a table under a header.
func report[T any](a *app, items iter.Seq2[T, error], header string, row func(T) []string) error {
	// Columns line up within a block, so that a long report needs little memory.
	const block = 1000
	out := bufio.NewWriter(os.Stdout)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	count := 0
	var err error
	for item, itemErr := range items {
		if err = itemErr; err != nil {
			break
		}
		if a.json {
			err = encoder.Encode(item)
		} else {
			if count == 0 && header != "" {
				_, _ = fmt.Fprintln(table, strings.ReplaceAll(header, " ", "\t")) // a failure shows again below
			}
			cells := row(item)
			for i, cell := range cells {
				cells[i] = cli.Printable(cell)
			}
			_, err = fmt.Fprintln(table, strings.Join(cells, "\t"))
		}
		if count++; err == nil && count%block == 0 {
			err = table.Flush()
		}
		if err != nil {
			break
		}
	}
	return errors.Join(err, table.Flush(), out.Flush())
}

// each yields items that are at hand.
func each[T any](items ...T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// count shows zero, which stands for none, as a dash.
func count(n uint64) string {
	if n == 0 {
		return "-"
	}
	return fmt.Sprint(n)
}
