package home

import (
	"os"
	"path/filepath"

	"github.com/quorate/quorate/protocols/wire"
)

func (h Home) locationsPath() string { return filepath.Join(h.Dir, "locations") }

// Locations returns where the nodes last said that they are, unchecked. A file that is
// missing or damaged gives none, since any node that is reached tells them again.
func (h Home) Locations() []*wire.Signed {
	if h.token != "" {
		invite, _ := ParseToken(h.token) // whoever needs the rest of it reports the error
		return invite.Locations
	}
	var saved wire.Locations
	if encoded, err := os.ReadFile(h.locationsPath()); err != nil || saved.UnmarshalVT(encoded) != nil {
		return nil
	}
	return saved.Locations
}

// SaveLocations remembers them, unless the home's swarm came from the environment.
func (h Home) SaveLocations(locations []*wire.Signed) error {
	if h.token != "" {
		return nil
	}
	return WriteFile(h.locationsPath(), wire.Encode(&wire.Locations{Locations: locations}))
}
