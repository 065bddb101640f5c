// Package threshold encrypts short secrets to a key that no machine holds.
//
// The swarm key is split q-of-n by Shamir's scheme, with Feldman commitments.
// Anyone can put a secret and a label in a [Capsule], which is a ciphertext of
// TDH2 (Shoup and Gennaro, "Securing Threshold Cryptosystems against Chosen
// Ciphertext Attack") over ristretto255. Any q holders of a [KeyShare] can open
// it, and their answers open no other capsule. The label cannot be changed
// without the capsule failing [PublicKey.CheckCapsule], so a holder can decide
// from the label alone whether to answer.
//
// Keys, key shares and capsules are immutable and safe for concurrent use.
// Each has exactly one accepted encoding.
package threshold
