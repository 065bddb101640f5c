package home

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/fault"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

const tokenPrefix = "quorate1"

// ErrNoSwarm reports a home that has not joined a swarm.
var ErrNoSwarm = errors.New("this home has joined no swarm: run `quorate join TOKEN` with the token from `quorate invite`, or `quorate init`")

// Invite says where a swarm is. It grants nothing.
type Invite struct {
	Swarm   receipt.Hash
	Members []roster.Member
	// Locations are of the members that have moved, or are behind relays.
	Locations []*wire.Signed
}

// Token returns the invite to a swarm, as text.
func Token(r *roster.Roster, locations ...*wire.Signed) string {
	swarm, invite := r.Swarm(), &wire.Invite{Locations: locations}
	for n := range r.Quorums().All().Nodes() {
		m := r.Members()[n]
		invite.Members = append(invite.Members, &wire.Member{Name: m.Name, Key: m.Key[:], Address: m.Address})
	}
	// The swarm's id comes last, so that a token that was cut short lacks it.
	encoded := append(wire.Encode(invite), wire.Encode(&wire.Invite{Swarm: swarm[:]})...)
	return tokenPrefix + base64.RawURLEncoding.EncodeToString(encoded)
}

// ParseToken undoes [Token].
func ParseToken(token string) (Invite, error) {
	token = strings.Join(strings.Fields(strings.TrimPrefix(token, string(byteOrderMark))), "")
	if err := fault.CheckHeader("the invite token", token, tokenPrefix); err != nil {
		return Invite{}, err
	}
	text, ok := strings.CutPrefix(token, tokenPrefix)
	encoded, err := base64.RawURLEncoding.DecodeString(text)
	var invite wire.Invite
	if ok && err == nil && invite.UnmarshalVT(encoded) == nil && len(invite.Swarm) == len(receipt.Hash{}) {
		if members, err := roster.ParseMembers(invite.Members); err == nil {
			return Invite{receipt.Hash(invite.Swarm), members, invite.Locations}, nil
		}
	}
	return Invite{}, fault.New(fault.ErrInvalid, "that is not a whole invite token: copy all that `quorate invite` prints, from %s on", tokenPrefix)
}

// Token returns the invite that the environment gave in place of a joined swarm.
func (h Home) Token() string { return h.token }

func (h Home) rosterPath() string { return filepath.Join(h.Dir, "roster") }

// Roster returns the roster as the home last saw it, or [ErrNoSwarm].
func (h Home) Roster() (*roster.Roster, error) {
	encoded, err := os.ReadFile(h.rosterPath())
	if h.token != "" || errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNoSwarm
	} else if err != nil {
		return nil, fmt.Errorf("read the roster: %w", err)
	}
	var chain wire.Chain
	var r *roster.Roster
	if err = chain.UnmarshalVT(encoded); err == nil {
		r, err = roster.Restore(receipt.Ed25519{}, chain.Changes)
	}
	if errors.Is(err, fault.ErrNewer) {
		return nil, fmt.Errorf("%s: %w", h.rosterPath(), err)
	} else if err != nil {
		return nil, fault.New(fault.ErrCorrupt, "%s cannot be read (%v): remove it, and run `quorate join` again", h.rosterPath(), err)
	}
	return r, nil
}

// SaveRoster remembers a roster whose signatures were checked. A home whose swarm
// came from the environment remembers nothing.
func (h Home) SaveRoster(r *roster.Roster) error {
	if h.token != "" {
		return nil
	}
	return WriteFile(h.rosterPath(), wire.Encode(&wire.Chain{Changes: r.Since(0)}))
}

func (h Home) invitePath() string { return filepath.Join(h.Dir, "invite") }

// Invite returns a token that names nodes which the home's roster does not know yet, or
// the empty string.
func (h Home) Invite() string {
	token, _ := os.ReadFile(h.invitePath()) // most often there is none
	return string(token)
}

// SaveInvite keeps such a token or, given the empty string, forgets it.
func (h Home) SaveInvite(token string) error {
	if token == "" {
		return os.RemoveAll(h.invitePath())
	}
	return WriteFile(h.invitePath(), []byte(token))
}

// KnownTo reports whether a roster is recent enough to know all the nodes of the invite.
func (i Invite) KnownTo(r *roster.Roster) bool {
	return !slices.ContainsFunc(i.Members, func(m roster.Member) bool {
		_, known := r.Member(m.Key)
		return !known
	})
}
