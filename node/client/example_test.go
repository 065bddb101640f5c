package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/quorate/quorate/node/client"
)

// With no options, the client is whoever QUORATE_HOME says, as for the command.
func Example() {
	ctx := context.Background()
	c, err := client.Open(ctx, client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = c.Close() }()

	if _, err := c.Put(ctx, "prod/db-password", []byte("swordfish")); err != nil {
		log.Fatal(err)
	}
	secret, err := c.Get(ctx, "prod/db-password")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s, version %d, by %s\n", secret.Data, secret.Number, secret.User)

	_, err = c.Get(ctx, "prod/api-key")
	fmt.Println(errors.Is(err, client.ErrNotFound))
	// Output:
	// swordfish, version 1, by alice
	// true
}

// Under a hold, nobody else can write between a read and the write that follows it.
func ExampleClient_Lock() {
	ctx := context.Background()
	c, err := client.Open(ctx, client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = c.Close() }()

	for _, guest := range []string{"ada", "grace"} {
		hold, err := c.Lock(ctx, "guests")
		if err != nil {
			log.Fatal(err)
		}
		// The hold's context ends if the lock is lost, before anyone else can enter.
		list, err := hold.Get(hold.Context())
		if err == nil || errors.Is(err, client.ErrNotFound) {
			_, err = hold.Put(hold.Context(), fmt.Appendln(list.Data, guest))
		}
		if err := errors.Join(err, hold.Release(ctx)); err != nil {
			log.Fatal(err)
		}
	}

	list, err := c.Get(ctx, "guests")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", list.Data)
	// Output:
	// ada
	// grace
}

func ExampleTry() {
	ctx := context.Background()
	c, err := client.Open(ctx, client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = c.Close() }() // which releases the hold

	for range 2 {
		switch _, err := c.Lock(ctx, "jobs/backup", client.Try()); {
		case errors.Is(err, client.ErrBusy):
			fmt.Println("a backup is running already")
		case err != nil:
			log.Fatal(err)
		default:
			fmt.Println("backing up")
		}
	}
	// Output:
	// backing up
	// a backup is running already
}

func ExampleIfVersion() {
	ctx := context.Background()
	c, err := client.Open(ctx, client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = c.Close() }()

	for _, key := range []string{"first", "second"} {
		switch _, err := c.Put(ctx, "signing-key", []byte(key), client.IfVersion(0)); {
		case errors.Is(err, client.ErrConflict):
			fmt.Println("there is a key already, so the", key, "was not stored")
		case err != nil:
			log.Fatal(err)
		}
	}
	// Output: there is a key already, so the second was not stored
}

func ExampleClient_History() {
	ctx := context.Background()
	c, err := client.Open(ctx, client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = c.Close() }()

	if _, err := c.Put(ctx, "motd", []byte("hello")); err != nil {
		log.Fatal(err)
	}
	if _, err := c.Remove(ctx, "motd"); err != nil {
		log.Fatal(err)
	}
	versions, err := c.History(ctx, "motd")
	if err != nil {
		log.Fatal(err)
	}
	for _, v := range versions {
		fmt.Printf("version %d: %d bytes, deleted: %t\n", v.Number, v.Size, v.Deleted)
	}
	old, err := c.Get(ctx, "motd", client.AtVersion(1))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", old.Data)
	// Output:
	// version 1: 5 bytes, deleted: false
	// version 2: 0 bytes, deleted: true
	// hello
}

func ExampleClient_List() {
	ctx := context.Background()
	c, err := client.Open(ctx, client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = c.Close() }()

	for _, name := range []string{"tls/key", "tls/cert", "ssh/key"} {
		if _, err := c.Put(ctx, name, []byte("...")); err != nil {
			log.Fatal(err)
		}
	}
	for object, err := range c.List(ctx, "tls/") {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(object.Name)
	}
	// Output:
	// tls/cert
	// tls/key
}

func ExampleClient_Audit() {
	ctx := context.Background()
	c, err := client.Open(ctx, client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = c.Close() }()

	if _, err := c.Put(ctx, "payroll", []byte("...")); err != nil {
		log.Fatal(err)
	}
	if _, err := c.Get(ctx, "payroll"); err != nil {
		log.Fatal(err)
	}
	for entry, err := range c.Audit(ctx, client.AuditQuery{Scope: "payroll", Op: "read"}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(entry.User, "read version", entry.Version)
	}
	// Output: alice read version 1
}
