package policy

import "strings"

// The extensions that are built in.
const (
	AddHash        = "add_hash"
	Encryption     = "encryption"
	AccessControl  = "access_control"
	LogHash        = "log_hash"
	Decryption     = "decryption"
	CheckHash      = "check_hash"
	NotifyDelivery = "notify_delivery"
)

// The blocks that they use. Every block's name starts with blockPrefix.
const (
	blockPrefix    = "pubsub.ext."
	HashBlock      = blockPrefix + "hash"
	EncryptedBlock = blockPrefix + "encrypted"
)

// body stands for an event's body, where a rule names a block.
const body = "body"

// defaultOrder runs on a topic whose policy names no extension.
var defaultOrder = []string{AddHash, Encryption, AccessControl, LogHash, Decryption, CheckHash, NotifyDelivery}

// builtin is the own policy of an extension, and what its code does.
type builtin struct {
	place   Place
	rules   []string
	sets    string // the one block that it writes
	removes string
	// Without reading and writing these, it would leak or garble events.
	reads, writes []string
}

var builtins = map[string]builtin{
	AddHash: {
		place: Publisher, rules: []string{"provide " + HashBlock, "deny " + HashBlock, "deny " + EncryptedBlock},
		sets: HashBlock, reads: []string{body},
	},
	Encryption: {
		place: Publisher, rules: []string{"provide " + EncryptedBlock, "deny " + EncryptedBlock, "modify " + body},
		sets: EncryptedBlock, reads: []string{body}, writes: []string{body, EncryptedBlock},
	},
	AccessControl: {place: Nodes, rules: []string{"hide " + body}},
	LogHash:       {place: Nodes, rules: []string{"require " + HashBlock, "hide " + body}},
	Decryption: {
		place: Subscriber, rules: []string{"require " + EncryptedBlock, "write " + EncryptedBlock, "modify " + body},
		removes: EncryptedBlock, reads: []string{EncryptedBlock}, writes: []string{body, EncryptedBlock},
	},
	CheckHash:      {place: Subscriber, rules: []string{"require " + HashBlock, "deny " + EncryptedBlock}, reads: []string{body}},
	NotifyDelivery: {place: Subscriber, rules: []string{"hide " + body}},
}

// isBuiltIn reports whether an extension of that name comes with Quorate.
func isBuiltIn(name string) bool {
	_, ok := builtins[name]
	return ok
}

func ownRules(name string) (rules []rule) {
	for _, text := range builtins[name].rules {
		word, block, _ := strings.Cut(text, " ")
		rules = append(rules, rule{File: "built-in " + name, Text: text, verb: verbs[word], block: block, extension: name})
	}
	return rules
}
