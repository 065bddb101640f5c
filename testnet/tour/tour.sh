# shellcheck shell=bash
# Starts four nodes on loopback, gives a tour, and stops them. Each step is checked, so
# the script fails if the product does. `quorate-testnet tour` runs it, with its own folder as $1.
set -euo pipefail

bin=$1 path=$PATH
PATH=$bin:$PATH
# The settings of the user's own node are not for these nodes.
unset "${!QUORATE_@}"

work=$(mktemp -d)
cd "$work"
newcomer=
stop() {
	[[ -z $newcomer ]] || { kill "$newcomer" && wait "$newcomer"; } || true
	[[ ! -e $work/net/testnet.json ]] || quorate-testnet down "$work/net"
	rm -rf "$work"
}
trap stop EXIT
trap 'exit 130' INT TERM

scene() { printf '\n== %s\n' "$*"; }
note() { printf '   (%s)\n' "$*"; }
fail() {
	echo "The tour went wrong: $*" >&2
	exit 1
}

# as USER COMMAND [EXIT] shows a shell command and runs it in the user's home.
as() {
	local status=0
	printf '%s$ %s\n' "$1" "$2"
	QUORATE_HOME=$work/net/$1 bash -c "$2" 2>&1 | tee last | sed 's/^/    /' || status=$?
	((status == ${3:-0})) || fail "exit $status, and not ${3:-0}"
	((status == 0)) || note "exit $status"
}
printed() { grep -qF -- "$1" last || fail "it did not print: $1"; }
net() {
	printf '$ quorate-testnet %s\n' "$*"
	quorate-testnet "$@" 2>last || fail "$(cat last)"
}

secret=correct-horse-battery-staple

scene "Four nodes. Any three are a quorum, and any one may fail or lie."
net up net
as alice "quorate status"

scene "Alice stores a secret, and Bob reads it."
as alice "echo $secret | quorate put prod/db-password"
as bob "quorate get prod/db-password"
printed $secret

scene "No node can read it: each has the ciphertext and one share of the key."
as admin "grep -rl $secret net/n1 net/n2 net/n3 net/n4" 1

scene "Carol has no ticket, until the admin grants one."
as carol "quorate get prod/db-password" 77
as admin "quorate grant carol read prod/ --for 1h"
as carol "quorate get prod/db-password"
printed $secret

scene "A revocation holds, even against a node that slept through it."
net kill net n4
as admin "quorate revoke carol"
net start net n4
as carol "quorate get prod/db-password" 77

scene "A dotenv file goes in, and a program gets it as its environment."
echo 'API_KEY=pa$$word' >app.env
as alice "quorate import app/ app.env --format dotenv"
as bob "quorate exec --env-prefix app/ -- printenv API_KEY"
printed 'pa$$word'

scene "A purge erases a secret from every disk, and leaves the record that it was there."
as alice "echo oops | quorate put leaked && quorate purge leaked"
as bob "quorate get leaked --version 1" 66
printed purged
as bob "quorate history leaked"

scene "Four processes add to a counter under its lock. Each gets a higher fence."
cat >add-one <<'END'
#!/bin/sh
n=$(($(quorate get counter) + 1))
echo "$n" | quorate put counter 2>/dev/null
echo "made it $n, under fence $QUORATE_FENCE"
END
chmod +x add-one
as alice "echo 0 | quorate put counter"
as alice "for i in 1 2 3 4; do quorate lock counter -- ./add-one & done; wait"
printed "made it 4"

scene "A nightly job runs once, however many machines start it."
as alice "for i in 1 2 3; do quorate lock nightly --once 2027-01-31 -- echo 'the job runs' & done; wait"
(($(grep -c "the job runs" last) == 1)) || fail "the job did not run exactly once"

scene "A durable lock outlives its holder, until somebody forces it."
as alice "quorate lock deploy --durable -- sh -c 'kill -KILL \$PPID; sleep 9' & wait"
as bob "quorate locks"
printed held,durable
as bob "quorate lock deploy --try -- true" 75
as bob "quorate unlock --force deploy"
as bob "quorate lock deploy --try -- echo 'bob is in'"

scene "Through a gateway, any language can use Quorate, and OpenTofu can keep its state there."
cat >like-tofu <<'END'
#!/bin/bash
# Speaks to the backend as OpenTofu does: like-tofu METHOD BODY [QUERY]
host=${TF_HTTP_ADDRESS#http://} && path=/${host#*/} && host=${host%%/*}
exec 3<>"/dev/tcp/${host/://}"
printf '%s %s HTTP/1.0\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s' \
	"$1" "$path$3" "$host" "$TF_HTTP_PASSWORD" ${#2} "$2" >&3
tr -d '\r' <&3 | sed '2,/^$/d'
END
chmod +x like-tofu
as alice "quorate gateway --tfstate infra/prod -- ./like-tofu LOCK '{\"ID\": \"run-1\", \"Who\": \"ci\"}'"
as bob "quorate gateway --tfstate infra/prod -- ./like-tofu LOCK '{\"ID\": \"run-2\"}'"
printed "423 Locked"
as alice "quorate gateway --tfstate infra/prod -- ./like-tofu POST '{\"serial\": 1}' '?ID=run-1'"
as bob "quorate get infra/prod && echo"
printed '{"serial": 1}'

scene "A hospital publishes results. No node can read them, and each is on the record."
printf '<Extension %s>\n</Extension>\n' encryption add_hash >backwards.policy
as admin "quorate topic add hospital/results --policy backwards.policy" 65
printed "order add_hash -> encryption"
as admin "quorate topic add hospital/results"
as alice "echo 'biopsy: benign' | quorate pub hospital/results --attr ward=7 --to bob"
as bob "quorate sub hospital/results --where ward=7 --from-start --count 1"
printed "biopsy: benign"
as carol "quorate sub hospital/results" 77
as admin "grep -rl benign net/n1 net/n2 net/n3 net/n4" 1
as alice "quorate audit log --name hospital/"
printed "to bob"

scene "One node freezes, and nobody notices. With two gone, the error names them."
net pause net n1
as bob "quorate get counter"
net kill net n2
as bob "quorate get counter --timeout 1s" 69
net resume net n1
net start net n2

scene "Nodes run a function. One gives false results, and is outvoted and convicted."
net up net --cheat n4=bad-result
{ echo day,celsius && for day in {1..200}; do echo "$day,$((day % 30))"; done; } >readings.csv
as admin "quorate fn add fahrenheit --jq '{day, f: ((.celsius|tonumber) * 9 / 5 + 32)}' --providers all"
as alice "quorate run fahrenheit -i readings.csv -o out.jsonl && tail -1 out.jsonl"
printed "caught lying: n4"
printed '{"day":"200","f":68}'
as alice "quorate attest fahrenheit"
printed "{n1 n2 n3}"

scene "A node hands out false key shares. It is named, and bypassed."
net up net --cheat n4=bad-share
net pause net n1
note "n1 is held back for a second, so that the liar's share is needed"
(sleep 1 && quorate-testnet resume net n1) &
as bob "quorate get prod/db-password"
printed "n4 gave a false key share"
printed $secret
wait

scene "Its own signature convicts it, and the proof can be checked with no network."
for _ in {1..50}; do QUORATE_HOME=net/alice quorate audit verdicts 2>&1 | grep -q bad-share && break || sleep 0.1; done
as alice "quorate audit verdicts --save proofs --json >/dev/null"
as bob "quorate verify proofs/n4-bad-share.verdict"
printed "false key share"

scene "The admin replaces the liar. The key is shared afresh, and no object is touched."
printf 'n5$ quorate node --join TOKEN\n'
quorate node --home net/n5 --join "$(quorate invite --home net/admin)" >n5.address 2>n5.log &
newcomer=$!
for _ in {1..100}; do [[ -s n5.address ]] && break || sleep 0.1; done
as admin "quorate member replace n4 n5=\$(cat n5.address)"
net kill net n4
as bob "quorate get prod/db-password"
printed $secret

scene "Every access is on the record, and so is every denial."
as alice "quorate audit log --name prod/"
printed denied

scene "Three nodes cosign the log, and every owner's copy is checked against that."
as alice "quorate audit verify"

printf '\nThat was the tour, and its swarm is being stopped. To keep one running:\n\n'
[[ :$path: == *":$bin:"* ]] || echo "    export PATH=\"$bin:\$PATH\""
cat <<END
    quorate-testnet up ~/quorate-net
    export QUORATE_HOME=~/quorate-net/alice
    echo hello | quorate put greeting && quorate get greeting
    quorate-testnet down ~/quorate-net
END
