// Package version says which release this program is.
package version

import (
	"cmp"
	"runtime/debug"
	"sync"
)

// release is set by a packager: -ldflags "-X github.com/quorate/quorate/node/version.release=v1.2.3".
var release string

var built = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return ""
})

// String returns the version given at link time, or else the tag or commit that Go recorded.
func String() string { return cmp.Or(release, built(), "(devel)") }
