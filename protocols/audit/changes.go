package audit

import (
	"fmt"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// rosterLines describes the roster's changes. They need no node to vouch for
// them, since each bears an admin's signature.
func rosterLines(r *roster.Roster) []*wire.Line {
	var lines []*wire.Line
	for _, signed := range r.Since(0) {
		var change wire.Change
		if change.UnmarshalVT(signed.Change) != nil {
			continue // a roster holds only changes that decode
		}
		admin, _ := receipt.ParsePublicKey(signed.Approvals[0].Admin)
		l := &wire.Line{Time: change.Time, User: r.NameOf(admin), Outcome: OK}
		switch kind := change.Kind.(type) {
		case *wire.Change_Genesis:
			l.Op, l.Detail = "init", fmt.Sprintf("%d nodes", len(kind.Genesis.Members))
		case *wire.Change_AddUser:
			l.Op, l.Detail = "user-add", kind.AddUser.Name
		case *wire.Change_RemoveUser:
			l.Op, l.Detail = "user-rm", kind.RemoveUser
		case *wire.Change_Grant:
			t := kind.Grant
			l.Op, l.Name, l.Detail = "grant", t.Scope, fmt.Sprintf("%s to %s", roster.Rights(t.Rights), t.User)
			if t.Until != 0 {
				l.Detail += " until " + time.UnixMicro(t.Until).UTC().Format(time.RFC3339)
			}
		case *wire.Change_Revoke:
			l.Op, l.Name, l.Detail = "revoke", kind.Revoke.Scope, "from "+kind.Revoke.User
		case *wire.Change_AddTopic:
			l.Op, l.Name = "topic-add", kind.AddTopic.Name
		case *wire.Change_SetPolicy:
			l.Op = "policy-set"
		}
		lines = append(lines, l)
	}
	return lines
}
