#!/usr/bin/env bash
# Runs the fuzz targets one after another, and goes on after one that fails.
set -euo pipefail

if [[ $# -lt 1 || $1 == -* ]]; then
	cat >&2 <<-'END'
		usage: testnet/fuzz.sh TIME [PATTERN [FLAG...]]
		Fuzzes each target for TIME, such as 10m or 1000x. PATTERN is an extended regular expression
		for lines such as "node/records FuzzRead". Each FLAG, such as -parallel=1, goes to go test.
		A failing input is saved in the package's testdata/fuzz, where go test finds it.
	END
	exit 2
fi
time=$1 pattern=${2:-}
shift $(($# < 2 ? $# : 2))
cd "$(dirname "$0")/.."

targets=$(grep -r --include='*_test.go' -o '^func Fuzz[[:alnum:]_]*' cmd crypto node protocols testnet |
	sed 's|/[^/]*:func | |' | sort | grep -E -- "$pattern") || {
	echo "no fuzz target matches $pattern" >&2
	exit 2
}

failed=0
while read -r package target; do
	if output=$(go test "./$package" -run='^$' -fuzz="^$target\$" -fuzztime="$time" "$@" 2>&1 </dev/null); then
		echo "ok   $package $target $(grep -o 'execs: [0-9]*' <<<"$output" | tail -n 1)"
	else
		printf 'FAIL %s %s\n%s\n' "$package" "$target" "$(tail -n 100 <<<"$output")"
		failed=1
	fi
done <<<"$targets"
exit "$failed"
