package verdict

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/wire"
)

// reporter is a user or a member that shows the auditor heads. Signatures are checked
// only where a head looks wrong, so one that forges is not heard for a while.
type reporter struct {
	waiting []report // for the log to reach them
	banned  time.Duration
}

type report struct {
	signed           *wire.Signed
	incarnation, seq uint64
	at               time.Duration
}

// Report takes a head that somebody says the node gave them, and returns the verdict
// if the log has another in its place.
func (a *Auditor) Report(now time.Duration, by string, signed *wire.Signed) []*wire.Verdict {
	var head wire.Head
	if signed.SizeVT() > journal.MaxHead || head.UnmarshalVTUnsafe(signed.GetBody()) != nil || head.Node != uint32(a.node) {
		return nil
	}
	if now < a.excused && a.find(head.Incarnation) < 0 {
		return nil
	}
	if a.reporters[by] == nil {
		a.reporters[by] = &reporter{}
	}
	from, r := a.reporters[by], report{signed, head.Incarnation, head.Seq, now}
	if now >= from.banned && !a.compare(from, r, true) && len(from.waiting) < maxReports {
		from.waiting = append(from.waiting, r)
	}
	return a.take()
}

// review goes through the reports after the log has moved. So time counts against the
// node only while the log takes entries.
func (a *Auditor) review() {
	for _, by := range slices.Sorted(maps.Keys(a.reporters)) {
		from := a.reporters[by]
		from.waiting = slices.DeleteFunc(from.waiting, func(r report) bool {
			if a.now < from.banned || a.compare(from, r, false) {
				return true
			}
			overdue := a.now-r.at >= withheldAfter
			if overdue && a.now >= a.doubts[wire.Suspicion_WITHHELD] && a.genuine(from, r) {
				a.doubt(wire.Suspicion_WITHHELD)
			}
			return a.now-r.at > forgetAfter
		})
		if len(from.waiting) == 0 && a.now >= from.banned {
			delete(a.reporters, by)
		}
	}
}

func (a *Auditor) genuine(from *reporter, r report) bool {
	_, err := a.checker.Head(r.signed)
	if err != nil {
		from.banned = max(a.now, r.at) + forgetAfter
	}
	return err == nil
}

// compare reports whether the log has reached a head's position. Fresh says that the
// head was just handed to its reporter.
func (a *Auditor) compare(from *reporter, r report, fresh bool) bool {
	i := a.find(r.incarnation)
	if i < 0 || r.seq > a.tracks[i].last.Seq {
		return false
	}
	switch t, back := a.tracks[i], a.tracks[i].last.Seq-r.seq; {
	case t.closed:
	case back < uint64(len(t.heads)):
		if logged := t.heads[len(t.heads)-1-int(back)]; !bytes.Equal(logged.Body, r.signed.GetBody()) && a.genuine(from, r) {
			a.verdicts, t.closed = append(a.verdicts, fork(logged, r.signed)), true
		}
	case fresh && back > longAgo && r.at >= a.doubts[wire.Suspicion_WITHHELD] && a.genuine(from, r):
		// It may have forked its journal further back than the auditor remembers.
		a.doubts[wire.Suspicion_WITHHELD] = r.at + forgetAfter
	}
	return true
}
