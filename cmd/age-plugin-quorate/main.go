// Age-plugin-quorate lets age encrypt to a name with no network, and decrypt only through
// a quorum. Age runs it from PATH; see docs/age.md.
package main

import (
	"crypto/rand"
	"fmt"
	"log"
	"os"

	"filippo.io/age"
	"filippo.io/age/plugin"

	"github.com/quorate/quorate/protocols/agefile"
)

const usage = `age-plugin-quorate is run by age, and only has to be on PATH:

  age -r "$(quorate age recipient backups/db)" -o dump.age dump
  quorate age identity > quorate.txt
  age -d -i quorate.txt dump.age
`

func main() {
	p, err := plugin.New(agefile.Plugin)
	if err != nil {
		log.Fatal(err)
	}
	if len(os.Args) == 1 {
		fmt.Fprint(os.Stderr, usage)
		os.Exit(2)
	}
	p.HandleRecipient(func(data []byte) (age.Recipient, error) {
		r, err := agefile.ParseRecipient(data)
		return recipient{r}, err
	})
	p.HandleIdentity(func(data []byte) (age.Identity, error) { return identity{p, string(data)}, nil })
	os.Exit(p.Main())
}

type recipient struct{ to agefile.Recipient }

func (r recipient) Wrap(fileKey []byte) ([]*age.Stanza, error) {
	capsule, err := r.to.Wrap(rand.Reader, fileKey)
	if err != nil {
		return nil, err
	}
	return []*age.Stanza{{Type: agefile.Plugin, Body: capsule.Bytes()}}, nil
}
