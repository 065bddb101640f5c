package experiment

import "testing"

func TestTheClaimsHoldOnAFewSeeds(t *testing.T) {
	for _, s := range Scenarios() {
		row, err := Measure(s, 10)
		if err == nil {
			err = row.Check()
		}
		if err != nil {
			t.Error(err)
		}
	}
}

func TestAMajorityOfLiarsFailsTheCheck(t *testing.T) {
	s := Scenarios()[4]
	s.Liars = 3
	if n, err := name(s, 1); err == nil && n.Wrong == 0 {
		t.Errorf("three colluders of five framed nobody: %+v", n)
	}
}
