package history

import (
	"bytes"
	"testing"

	"github.com/quorate/quorate/protocols/wire"
)

func TestAnyReplyThatGivesTheHeadCommits(t *testing.T) {
	w := newWorld(4)
	mark := w.write(w.alice, nil, 5).Mark()
	receipts := []*wire.Receipt{w.say(3, stored(mark)).Receipt, w.say(0, peeked(mark)).Receipt, w.say(2, granted(mark)).Receipt}
	if got, err := Committed(w.judge.Checker, object, Certified(mark, receipts).Certificate()); err != nil || !got.Same(mark) {
		t.Errorf("committed %s, %v", show(got), err)
	}
}

func TestFalseCertificateIsRefused(t *testing.T) {
	w := newWorld(4)
	mark, rival := w.write(w.alice, nil, 5).Mark(), w.write(w.bob, nil, 5).Mark()
	all := w.receipts(stored, mark)
	third := func(r *wire.Receipt) []byte { return Certify(mark, append(all[:2:2], r)) }
	forged := w.say(2, stored(rival)).Receipt
	forged.Record = all[2].Record
	for name, certificate := range map[string][]byte{
		"none":                      nil,
		"cut short":                 Certify(mark, all)[:100],
		"two receipts":              Certify(mark, all[:2]),
		"one node twice":            third(w.say(0, peeked(mark)).Receipt),
		"one for another record":    third(w.say(2, stored(rival)).Receipt),
		"one under another fence":   third(w.say(2, stored(mark.Under(6))).Receipt),
		"one with a swapped record": third(forged),
		"another mark":              Certify(rival, all),
		"a raised fence":            Certify(mark.Under(6), all),
		"no fence":                  Certify(&wire.Mark{}, w.receipts(granted, nil)),
		"an endorsement":            Certify(mark, w.receipts(endorsed, mark)),
		"padded past the limit":     append(Certify(mark, all), bytes.Repeat([]byte{15 << 3, 0}, maxCertificate(w.Roster.Quorums())/2)...),
	} {
		if _, err := Committed(w.judge.Checker, object, certificate); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
	if _, err := Committed(w.judge.Checker, "test/db", Certify(mark, all)); err == nil {
		t.Error("accepted for another name")
	}
	if _, err := Endorsed(w.judge.Checker, object, Certify(mark, all)); err == nil {
		t.Error("a commit certificate passes for an endorsement")
	}
}

func FuzzCertificate(f *testing.F) {
	w := newWorld(4)
	mark := w.write(w.alice, nil, 5).Mark()
	f.Add(w.certified(mark).evidence.Committed)
	f.Add(w.reproposed(mark.Under(6)).evidence.Endorsement)
	f.Fuzz(func(t *testing.T, b []byte) {
		if got, err := Committed(w.judge.Checker, object, b); err == nil && !got.Same(mark) {
			t.Fatalf("%s was never committed", show(got))
		}
		if got, err := Endorsed(w.judge.Checker, object, b); err == nil && !got.Same(mark.Under(6)) {
			t.Fatalf("%s was never endorsed", show(got))
		}
	})
}
