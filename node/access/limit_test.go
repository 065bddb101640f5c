package access

import (
	"strings"
	"testing"
)

func TestAFullJournalIsAProblemThatNamesTheLimit(t *testing.T) {
	s := &Service{Journal: &Journal{backlog: 1<<30 - 1}}
	if problem := s.problem(); problem != "" {
		t.Errorf("below the limit: %s", problem)
	}
	if s.Journal.backlog++; !strings.Contains(s.problem(), "limit of 1024 MiB") {
		t.Errorf("at the limit: %q", s.problem())
	}
}
