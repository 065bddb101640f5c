package e2e

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/protocols/wire"
)

func TestLyingNodeCanNeitherHideNorInventAName(t *testing.T) {
	t.Parallel()
	s := up(t, "--cheat", "n2=false-list")
	alice := s.client("alice")
	var want strings.Builder
	var writers errgroup.Group
	writers.SetLimit(32)
	for i := range 520 { // more than a page
		name := fmt.Sprintf("app/%03d", i)
		want.WriteString(name + "\n")
		writers.Go(func() error {
			_, err := alice.Put(t.Context(), name, nil)
			return err
		})
	}
	check(t, writers.Wait())

	list := &wire.Message{Id: 1, Name: "app/", Action: wire.Action_LIST, Kind: &wire.Message_List{List: &wire.List{}}}
	told := fmt.Sprint(s.talk("alice", 1).ask(list, nil).extra.GetListing())
	if strings.Count(told, "-invented") < 40 {
		t.Fatal("n2 does not lie")
	}
	s.bob.ok("ls", "app/").prints(want.String())
	// Now every quorum has the liar in it.
	s.ctl("kill", "n4")
	s.bob.ok("ls", "app/").prints(want.String())
}
