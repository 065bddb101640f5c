#!/usr/bin/env bash
# Builds Quorate, starts four nodes on loopback, gives the tour, and stops them.
set -euo pipefail
cd "$(dirname "$0")/.."

echo "Building into $PWD/bin (the first build takes a few minutes)..."
CGO_ENABLED=0 go build -o bin/ ./cmd/quorate ./cmd/quorate-testnet
exec bin/quorate-testnet tour
