// Package namesake lets etcd's client and GossipSub live in one program. Each registers a
// file "rpc.proto", which neither looks up by name. Go initialises packages in the order
// of their paths, so this one comes before etcd's.
package namesake

import "os"

func init() { _ = os.Setenv("GOLANG_PROTOBUF_REGISTRATION_CONFLICT", "ignore") } // if it fails, the start does
