package home

import (
	"encoding/hex"
	"encoding/pem"
	"os"
	"time"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/crypto/threshold"
	"github.com/quorate/quorate/protocols/fault"
)

const recoveryBlock = "QUORATE RECOVERY KEY V1"

// Recovery is the secret from which a swarm's key was dealt.
type Recovery struct {
	Seed  threshold.Seed
	Swarm receipt.Hash
	// Time is that of the genesis, in Unix microseconds.
	Time int64
}

// Key returns the key that signs a recovery. The genesis holds its public half.
func (r Recovery) Key() receipt.Key {
	return receipt.NewKey(receipt.Digest("recovery signing key", r.Seed[:]))
}

// Create writes a recovery file where there is none.
func (r Recovery) Create(path string) error {
	return CreateFile(path, pem.EncodeToMemory(&pem.Block{Type: recoveryBlock, Bytes: r.Seed[:], Headers: map[string]string{
		"Swarm": hex.EncodeToString(r.Swarm[:]), "Founded": time.UnixMicro(r.Time).UTC().Format(time.RFC3339Nano),
	}}))
}

// ReadRecovery undoes [Recovery.Create].
func ReadRecovery(path string) (Recovery, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return Recovery{}, err
	}
	if block, _ := pem.Decode(text); block != nil && block.Type == recoveryBlock && len(block.Bytes) == len(threshold.Seed{}) {
		swarm, _ := hex.DecodeString(block.Headers["Swarm"])
		founded, err := time.Parse(time.RFC3339Nano, block.Headers["Founded"])
		if err == nil && len(swarm) == len(receipt.Hash{}) {
			return Recovery{threshold.Seed(block.Bytes), receipt.Hash(swarm), founded.UnixMicro()}, nil
		}
	}
	return Recovery{}, fault.New(fault.ErrCorrupt, "%s is not a recovery file", path)
}
