package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/quorate/quorate/node/client"
)

// addTopic adds one on which alice and bob may publish and subscribe.
func addTopic(ctx context.Context, topic client.Topic) error {
	admin, err := client.Open(ctx, shared.options("admin"))
	if err != nil {
		return err
	}
	ticket := client.Ticket{Rights: []string{"publish", "subscribe"}, Scope: topic.Name}
	if err = admin.AddTopic(ctx, topic); errors.Is(err, client.ErrConflict) {
		return admin.Close()
	}
	return errors.Join(err, admin.Grant(ctx, "alice", ticket), admin.Grant(ctx, "bob", ticket), admin.Close())
}

// redact is an extension that takes a name out of each body.
type redact struct{}

func (redact) Name() string { return "redact" }

func (redact) Process(v *client.View) error {
	return v.SetBody(bytes.ReplaceAll(v.Body(), []byte(v.Attributes()["clinician"]), []byte("[clinician]")))
}

func ExampleClient_Subscribe() {
	ctx := context.Background()
	err := addTopic(ctx, client.Topic{Name: "results", Policy: `
		<Extension redact>
		modify body
		</Extension>
		order redact -> add_hash -> encryption -> log_hash`})
	if err != nil {
		log.Fatal(err)
	}
	c, err := client.Open(ctx, client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = c.Close() }()

	sub, err := c.Subscribe(ctx, "results", client.SubscribeOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = sub.Close() }()
	pub, err := c.Publisher(ctx, "results", client.PublishOptions{Extensions: []client.Extension{redact{}}})
	if err != nil {
		log.Fatal(err)
	}
	err = pub.Publish(ctx, []byte("benign, says bob"), map[string]string{"clinician": "bob"})
	if err := errors.Join(err, pub.Close(ctx)); err != nil {
		log.Fatal(err)
	}
	e, err := sub.Next(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s: %s\n", e.Sender, e.Body)
	// Output: alice: benign, says [clinician]
}

type extension struct {
	name    string
	process func(*client.View) error
}

func (x extension) Name() string                 { return x.name }
func (x extension) Process(v *client.View) error { return x.process(v) }

// tag marks each event as its attribute says.
var tag = extension{"tag", func(v *client.View) error {
	if value := v.Attributes()["tag"]; value != "" {
		return v.SetBlock("pubsub.ext.tag", []byte(value))
	}
	return nil
}}

// needTag does nothing but what its policy says. The shared nodes have it.
var needTag = extension{"need_tag", func(*client.View) error { return nil }}

func TestADeferredCheckStopsAnEventAtEachPlace(t *testing.T) {
	ctx, alice, tagged := t.Context(), open(t, shared.options("alice")), map[string]string{"tag": "x"}
	both := []client.Extension{tag, needTag}
	for _, place := range []string{"publisher", "nodes", "subscriber"} {
		topic := fresh(t)
		check(t, addTopic(ctx, client.Topic{Name: topic, Policy: "<Extension tag>\nwrite pubsub.ext.tag\n</Extension>\n" +
			"<Extension need_tag>\nat " + place + "\nrequire pubsub.ext.tag\n</Extension>\n<Extension encryption>\n</Extension>"}))
		is(t, "a publisher without the extension", errOf(alice.Publisher(ctx, topic, client.PublishOptions{})), client.ErrInvalid)
		sub, err := alice.Subscribe(ctx, topic, client.SubscribeOptions{Extensions: both})
		check(t, err)
		publish := func(body string, attributes map[string]string) error {
			pub, err := alice.Publisher(ctx, topic, client.PublishOptions{Extensions: both})
			check(t, err)
			return errors.Join(pub.Publish(ctx, []byte(body), attributes), pub.Close(ctx))
		}
		err = publish("untagged", nil)
		check(t, publish("tagged", tagged))
		if place == "subscriber" {
			check(t, err)
			_, err = sub.Next(ctx)
			if gap, ok := errors.AsType[*client.Gap](err); !ok || gap.First != 1 || gap.Sender != "alice" {
				t.Errorf("the subscriber is told %v", err)
			}
			late, lateErr := alice.Subscribe(ctx, topic, client.SubscribeOptions{Extensions: both, Start: client.FromStart})
			check(t, lateErr)
			if e, err := late.Next(ctx); !errors.As(err, new(*client.Gap)) {
				t.Errorf("one that starts from the oldest event is not told of it, and gets %q, %v", e.Body, err)
			}
			check(t, late.Close())
		}
		if err == nil || !strings.Contains(err.Error(), "requires pubsub.ext.tag") {
			t.Errorf("at the %s, an event without the block gives %v", place, err)
		}
		if e, err := sub.Next(ctx); err != nil || string(e.Body) != "tagged" || string(e.Blocks["pubsub.ext.tag"]) != "x" {
			t.Errorf("at the %s, the next event is %+v, %v", place, e, err)
		}
		check(t, sub.Close())
	}
}

func TestSendersShareAPublisherAndACursorResumesAnywhere(t *testing.T) {
	const senders, each = 4, 25
	ctx, topic := t.Context(), fresh(t)
	check(t, addTopic(ctx, client.Topic{Name: topic}))
	alice, bob := open(t, shared.options("alice")), open(t, shared.options("bob"))
	pub, err := alice.Publisher(ctx, topic, client.PublishOptions{})
	check(t, err)
	is(t, "an event over the limit", pub.Publish(ctx, make([]byte, client.MaxEvent+1), nil), client.ErrInvalid)
	var group sync.WaitGroup
	for s := range senders {
		group.Go(func() {
			for i := range each {
				if err := pub.Publish(ctx, []byte{byte(s), byte(i)}, nil); err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
	check(t, errors.Join(pub.Publish(ctx, make([]byte, client.MaxEvent), nil), pub.Close(ctx)))
	is(t, "a closed publisher", pub.Publish(ctx, nil, nil), client.ErrClosed)

	var next [senders]byte
	options := client.SubscribeOptions{Start: client.FromStart}
	for seq := uint64(1); seq <= senders*each+1; {
		sub, err := bob.Subscribe(ctx, topic, options)
		check(t, err)
		for stop := min(seq+17, senders*each+2); seq < stop; seq++ {
			e, err := sub.Next(ctx)
			check(t, err)
			if e.Seq != seq || len(e.Body) == 2 && e.Body[1] != next[e.Body[0]] || len(e.Body) != 2 && len(e.Body) != client.MaxEvent {
				t.Fatalf("event %d is number %d, with %.2x", seq, e.Seq, e.Body)
			}
			next[e.Body[0]]++
		}
		options = client.SubscribeOptions{Cursor: sub.Cursor()}
		check(t, sub.Close())
	}
}

func TestAPublisherDrawsANewKeyEachMinuteAndAtARevocation(t *testing.T) {
	ctx, topic, admin := t.Context(), fresh(t), open(t, shared.options("admin"))
	check(t, addTopic(ctx, client.Topic{Name: topic}))
	leaver := fmt.Sprint("leaver", time.Now().UnixNano())
	id, err := client.Identify(shared.options(leaver))
	check(t, err)
	check(t, admin.AddUser(ctx, leaver, id))
	check(t, admin.Grant(ctx, leaver, client.Ticket{Rights: []string{"subscribe"}, Scope: topic}))
	pub, err := open(t, shared.options("alice")).Publisher(ctx, topic, client.PublishOptions{})
	check(t, err)
	rekeys := func(after time.Duration) bool {
		before := pub.AgeKey(after)
		check(t, pub.Publish(ctx, nil, nil))
		return pub.AgeKey(0) != before
	}
	if !rekeys(time.Minute) {
		t.Error("a key is used for more than a minute")
	}
	if rekeys(-time.Hour) {
		t.Error("a key is replaced for no reason")
	}
	check(t, admin.Revoke(ctx, leaver, topic))
	// A quorum has the revocation, so one node at least tells of it as it acknowledges.
	if first, second := rekeys(0), rekeys(0); !first && !second {
		t.Error("a key outlives a revocation")
	}
	check(t, pub.Close(ctx))
}

func TestOnlyTheRecipientCanSayThatItTookAnEvent(t *testing.T) {
	ctx, topic := t.Context(), fresh(t)
	check(t, addTopic(ctx, client.Topic{Name: topic}))
	alice, takers := open(t, shared.options("alice")), make(chan string, 2)
	pub, err := alice.Publisher(ctx, topic, client.PublishOptions{To: "bob", OnDelivery: func(d client.Delivery) { takers <- d.User }})
	check(t, err)
	check(t, pub.Publish(ctx, nil, nil))
	for _, c := range []*client.Client{alice, open(t, shared.options("bob"))} {
		sub, err := c.Subscribe(ctx, topic, client.SubscribeOptions{})
		check(t, err)
		check(t, errors.Join(sub.Claim(ctx, pub), sub.Close()))
	}
	if user := <-takers; user != "bob" {
		t.Errorf("an event for bob counts as delivered to %s", user)
	}
	check(t, pub.Close(ctx))
}

func TestOneSubscriberHasANameAtATime(t *testing.T) {
	ctx, topic, options := t.Context(), fresh(t), client.SubscribeOptions{Name: "n"}
	check(t, addTopic(ctx, client.Topic{Name: topic}))
	bob := open(t, shared.options("bob"))
	first, err := bob.Subscribe(ctx, topic, options)
	check(t, err)
	is(t, "a second subscriber", errOf(bob.Subscribe(ctx, topic, options)), client.ErrNoCursor, client.ErrBusy)
	check(t, first.Close())
}

func TestAPublisherPastTheLimitIsRefusedUntilOneCloses(t *testing.T) {
	ctx, topic, alice := t.Context(), fresh(t), open(t, shared.options("alice"))
	check(t, addTopic(ctx, client.Topic{Name: topic}))
	var publishers []*client.Publisher
	for range 32 {
		p, err := alice.Publisher(ctx, topic, client.PublishOptions{})
		check(t, err)
		check(t, p.Publish(ctx, []byte("x"), nil))
		publishers = append(publishers, p)
	}
	brief, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	is(t, "one more", alice.Publish(brief, topic, []byte("x"), nil), client.ErrBusy)
	check(t, publishers[0].Close(ctx))
	check(t, alice.Publish(ctx, topic, []byte("x"), nil))
	for _, p := range publishers[1:] {
		check(t, p.Close(ctx))
	}
}
