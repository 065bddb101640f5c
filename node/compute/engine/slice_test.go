package engine

import "testing"

// An update in place would spill over the slice's end, or not, as the garbage collector has it.
func TestAnUpdateThroughASliceCopies(t *testing.T) {
	for program, want := range map[string]string{
		`(.[0], .[:1][1]) |= 9`:           "[9,9,2,3]\n",
		`.[1:][] |= select(. > 2)`:        "[1,3]\n",
		`.[1:][] |= (. * 2, error("no"))`: "[1,4,6]\n",
		`.[1:] |= [length]`:               "[1,2]\n",
	} {
		p, err := LoadJQ(program)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := Apply(p, []byte("[1,2,3]\n")); string(got) != want || err != nil {
			t.Errorf("%s gave %q, want %q: %v", program, got, want, err)
		}
	}
}
