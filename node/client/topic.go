package client

import (
	"cmp"
	"context"
	"time"

	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/names"
	"github.com/quorate/quorate/protocols/policy"
	"github.com/quorate/quorate/protocols/wire"
)

// What a topic retains, unless it says otherwise.
const (
	DefaultRetention   = 7 * 24 * time.Hour
	DefaultRetainBytes = 1 << 30
)

// Topic is a name under which events are published.
type Topic struct {
	Name string
	// Policy is the text of its extension policy. One that names no extension gets
	// encryption, audit, access control and delivery notification.
	Policy string
	// Nodes drop the oldest events past either of these. Zero is the default.
	Retention   time.Duration
	RetainBytes uint64
	// Extensions are those that it runs, in order. [Client.AddTopic] ignores it.
	Extensions []string
}

// AddTopic makes a topic. It takes an admin, and fails with [ErrCorrupt] if the policy has errors.
func (c *Client) AddTopic(ctx context.Context, t Topic) error {
	name, err := names.Clean(t.Name)
	if err != nil {
		return err
	}
	if err := checkText(t.Policy); err != nil {
		return err
	}
	return c.amend(ctx, &wire.Change{Kind: &wire.Change_AddTopic{AddTopic: &wire.Topic{
		Name: name, Policy: t.Policy, RetainUs: cmp.Or(t.Retention, DefaultRetention).Microseconds(), RetainBytes: cmp.Or(t.RetainBytes, DefaultRetainBytes),
	}}}, nil)
}

// SetPolicy replaces the system-wide policy. It takes an admin, and fails with
// [ErrCorrupt] if any topic would then have a policy with errors.
func (c *Client) SetPolicy(ctx context.Context, text string) error {
	if err := checkText(text); err != nil {
		return err
	}
	return c.amend(ctx, &wire.Change{Kind: &wire.Change_SetPolicy{SetPolicy: &wire.SystemPolicy{Text: text}}}, nil)
}

// checkText keeps what is no policy at all out of a change.
func checkText(text string) error {
	if problems := policy.Syntax(policy.Source{File: "policy", Text: text}); len(problems) > 0 {
		return fault.New(ErrCorrupt, "%s", problems)
	}
	return nil
}

// Policy returns the text of the system-wide policy.
func (c *Client) Policy(ctx context.Context) (string, error) {
	r, err := c.asUser(ctx)
	if err != nil {
		return "", err
	}
	return r.SystemPolicy().Text, nil
}

// Topics lists the topics by name.
func (c *Client) Topics(ctx context.Context) (topics []Topic, err error) {
	r, err := c.asUser(ctx)
	if err != nil {
		return nil, err
	}
	for _, t := range r.Topics() {
		topic := Topic{Name: t.Name, Policy: t.Policy.Text, Retention: t.Retention, RetainBytes: t.RetainBytes}
		for _, step := range t.Plan().Steps {
			topic.Extensions = append(topic.Extensions, step.Name)
		}
		topics = append(topics, topic)
	}
	return topics, nil
}
