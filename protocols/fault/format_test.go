package fault

import (
	"errors"
	"testing"
)

func TestOnlyALaterHeaderAsksForAnUpgrade(t *testing.T) {
	for text, newer := range map[string]bool{
		"c2sp@v3": true, "c2sp@v10\nmore": true, "c2sp@v99999999999999999999": true,
		"c2sp@v2": false, "c2sp@v2\n3": false, "c2sp@v1": false, "c2sp@v": false, "c2sp@vx3": false, "c3sp@v3": false, "": false,
	} {
		err := CheckHeader("it", text, "c2sp@v2")
		if (err != nil) != newer || errors.Is(err, ErrNewer) != newer || errors.Is(err, ErrCorrupt) != newer {
			t.Errorf("%q: %v", text, err)
		}
	}
}
