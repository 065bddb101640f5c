package audit

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/quorum"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// rosterLines describes the roster's changes. They need no node to vouch for
// them, since each bears an admin's signature.
func rosterLines(r *roster.Roster) []*wire.Line {
	var lines []*wire.Line
	enacted, proposals := r.Enacted(), map[string]int{}
	for i, signed := range r.Since(0) {
		var change wire.Change
		if change.UnmarshalVT(signed.Change) != nil {
			continue // a roster holds only changes that decode
		}
		l := Describe(r, &change)
		switch kind := change.Kind.(type) {
		case *wire.Change_Propose:
			hash := roster.HashOf(signed)
			proposals[string(hash[:])], l.Detail = i+1, fmt.Sprintf("change %d: %s", i+1, l.Detail)
		case *wire.Change_Withdraw:
			l.Detail = fmt.Sprint("change ", proposals[string(kind.Withdraw)])
		case *wire.Change_Approve:
			l.Detail = fmt.Sprint("change ", proposals[string(kind.Approve)])
		}
		// The last approval is the change itself, which is what a query looks for.
		if len(enacted) > 0 && enacted[0].Epoch == roster.Epoch(i+1) {
			var approvers []string
			for _, key := range enacted[0].Approvers {
				approvers = append(approvers, r.NameOf(key))
			}
			l, enacted = Describe(r, enacted[0].Change), enacted[1:]
			l.Detail += "; approved by " + strings.Join(approvers, ", ")
		}
		admin, _ := receipt.ParsePublicKey(signed.Approvals[0].Admin)
		if l.Time, l.User, l.Outcome = change.Time, r.NameOf(admin), OK; r.IsRecovery(admin) {
			l.User = "(recovery key)"
		}
		lines = append(lines, l)
	}
	return lines
}

// Describe returns the operation, the name and the detail of a change of the roster.
func Describe(r *roster.Roster, change *wire.Change) *wire.Line {
	l := new(wire.Line)
	switch kind := change.Kind.(type) {
	case *wire.Change_Genesis:
		l.Op, l.Detail = "init", fmt.Sprintf("%d nodes", len(kind.Genesis.Members))
	case *wire.Change_AddUser:
		if l.Op, l.Detail = "user-add", kind.AddUser.Name; kind.AddUser.Admin {
			l.Detail += ", as an admin"
		}
	case *wire.Change_RemoveUser:
		l.Op, l.Detail = "user-rm", kind.RemoveUser
	case *wire.Change_AddFunction:
		f := kind.AddFunction.GetFunction()
		l.Op, l.Name, l.Detail = "fn-add", f.GetName(), fmt.Sprintf("program %.8x on %s", f.GetProgram(), strings.Join(r.NodeNames(quorum.Set(f.GetProviders())), ","))
	case *wire.Change_RemoveFunction:
		l.Op, l.Name = "fn-rm", kind.RemoveFunction
	case *wire.Change_Grant:
		t := kind.Grant
		l.Op, l.Name, l.Detail = "grant", t.Scope, fmt.Sprintf("%s to %s", roster.Rights(t.Rights), t.User)
		if t.Until != 0 {
			l.Detail += " until " + time.UnixMicro(t.Until).UTC().Format(time.RFC3339)
		}
	case *wire.Change_Revoke:
		l.Op, l.Name, l.Detail = "revoke", kind.Revoke.Scope, "from "+kind.Revoke.User
	case *wire.Change_Retain:
		if l.Op, l.Name, l.Detail = "retention", kind.Retain.Scope, "removed"; kind.Retain.Keep > 0 {
			l.Detail = fmt.Sprintf("keep %d versions", kind.Retain.Keep)
		}
	case *wire.Change_AddTopic:
		l.Op, l.Name = "topic-add", kind.AddTopic.Name
	case *wire.Change_SetBucket:
		l.Op, l.Detail = "bucket", cmp.Or(kind.SetBucket.GetUrl(), "none")
	case *wire.Change_Archive:
		l.Op, l.Detail = "archive", fmt.Sprintf("the entries up to %d", kind.Archive-1)
	case *wire.Change_SetPolicy:
		l.Op = "policy-set"
	case *wire.Change_Propose:
		var proposed wire.Change
		_ = proposed.UnmarshalVT(kind.Propose) // the roster has checked it
		l = Describe(r, &proposed)
		l.Op, l.Detail = "propose", l.Op+" "+l.Detail
	case *wire.Change_Approve:
		l.Op = "approve"
	case *wire.Change_Withdraw:
		l.Op = "withdraw"
	case *wire.Change_Approvals:
		if l.Op, l.Detail = "approvals", "a majority"; kind.Approvals != 0 {
			l.Detail = fmt.Sprint(kind.Approvals)
		}
	case *wire.Change_ResetAdmins:
		l.Op, l.Detail = "admin-reset", "to "+kind.ResetAdmins.Name
	case *wire.Change_Regroup:
		var members []string
		for _, m := range kind.Regroup.Members {
			if members = append(members, m.Name); m.Owner {
				members[len(members)-1] += " (owner)"
			}
		}
		l.Op, l.Detail = "members", "to be "+strings.Join(members, ", ")
	case *wire.Change_Handover:
		l.Op, l.Detail = "reshare", fmt.Sprintf("among %d nodes", len(kind.Handover.Consents))
	case *wire.Change_SetQuota:
		size := "the default"
		if q := kind.SetQuota; q != nil && q.Bytes != nil {
			size = roster.DescribeQuota(*q.Bytes)
		}
		l.Op, l.Detail = "quota", size+" for "+cmp.Or(kind.SetQuota.GetUser(), "all users")
	case *wire.Change_Restore:
		l.Op, l.Detail = "restore", fmt.Sprintf("onto %d nodes, from backup %.8x of %s",
			len(kind.Restore.Members), kind.Restore.Backup, time.UnixMicro(kind.Restore.BackupTime).UTC().Format(time.RFC3339))
	case *wire.Change_Abandon:
		l.Op, l.Detail = "members", "the change is cancelled"
	}
	return l
}
