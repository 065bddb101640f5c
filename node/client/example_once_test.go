package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/quorate/quorate/node/client"
)

// Any number of machines may try to send a day's invoices, and one of them does. A
// run that fails, or dies before it is marked, is made again by the next caller.
func ExampleHold_Done() {
	ctx := context.Background()
	c, err := client.Open(ctx, client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = c.Close() }()

	sendInvoices := func(day string) (err error) {
		hold, err := c.Lock(ctx, "jobs/invoices")
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, hold.Release(ctx)) }()
		if done, err := hold.Done(hold.Context(), day); err != nil || done {
			return err
		}
		fmt.Println("sending the invoices of", day)
		return hold.MarkDone(hold.Context(), day)
	}
	for _, day := range []string{"2027-01-30", "2027-01-30", "2027-01-31"} {
		if err := sendInvoices(day); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// sending the invoices of 2027-01-30
	// sending the invoices of 2027-01-31
}
