package attest

import (
	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// Attest has a provider sign one result, and returns the proof of that.
func Attest(e Engagement, r *roster.Roster, key receipt.Key, engine, input, output string) *wire.Attestation {
	job, outputs := &Job{Inputs: [][]byte{[]byte(input)}}, [][]byte{[]byte(output)}
	if err := e.Accept(r, job, &wire.Results{Outputs: outputs, Work: e.Sign(r.Notary(), key, engine, 0, job.Inputs, outputs)}); err != nil {
		panic(err)
	}
	return vote{job, 0}.attestation()
}
