#!/usr/bin/env bash
# Usage: make.sh BIN OUT.tar.zst
#
# Has the released binaries in the folder BIN store one of everything, for TestEveryReleaseStillOpens.
# Every key in the result is a throwaway test key. It takes Linux, age, ip, zstd and GNU tar.
set -euo pipefail

if [[ ${1:-} != --inside ]]; then
	exec unshare --user --map-root-user --net --mount --pid --fork --mount-proc "$0" --inside "$(realpath "$1")" "$(realpath "$2")"
fi
PATH=$2:$PATH:/usr/sbin out=$3 work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
ip link set lo up
# To whichever machine opens them, the nodes were last run before a reboot.
echo 00000000-0000-0000-0000-000000000000 >boot
mount --bind boot /proc/sys/kernel/random/boot_id
mkdir -p set/{files,want/objects}
cd set

as() { quorate --home "$1" "${@:2}"; }
await() { for _ in {1..300}; do "$@" && return || sleep 0.1; done && false; }
# put NAME VERSION stores stdin, and keeps a copy.
put() { tee "want/objects/${1//\//+} $2" | as alice put "$1"; }

# A liar is convicted, and then replaced.
quorate-testnet up . --cheat n4=wrong-number
printf first | put prod/doc 1
convicted() { as alice lock bait -- true && as alice audit verdicts --save files | grep -q n4; }
await convicted
mv files/*.verdict files/verdict
quorate node --home n5 --listen /ip4/127.0.0.1/tcp/7405 --join "$(as admin invite)" >../address 2>../log &
n5=$!
await test -s ../address
as admin member replace n4 "n5=$(<../address)"
quorate-testnet kill . n4
as admin reshare
as admin audit archive --before 0s -o files/archive

printf second | put prod/doc 2
put empty 1 </dev/null
printf 'was here' | put gone 1
as alice rm gone
printf oops | as alice put leaked
printf rotated | put leaked 2
as alice purge leaked --before 2
head -c $((1 << 20 | 17)) <(yes 'a large object') | put large 1

as alice lock job --once monday -- true
as alice lock job -- sh -c 'echo $QUORATE_FENCE' >want/job.fence
as alice lock deploy --durable -- sh -c 'echo $QUORATE_FENCE >want/deploy.fence; kill -KILL $PPID' || test -s want/deploy.fence

as admin topic add news --retain 2000000h
printf 'one\ntwo\nthree\n' | as alice pub news --lines --attr kind=test
as bob sub news --name reader --from-start --count 1
as bob sub news -o files/events --from-start --count 2

as admin fn add double --jq '. * 2' --providers all
echo 21 | as alice run double --format jsonl
printf '\0asm\1\0\0\0\1\4\1\140\0\0\3\2\1\0\7\12\1\6_start\0\0\12\4\1\2\0\13' >want/idle.wasm
as admin fn add idle --wasm want/idle.wasm --providers all
as admin quota set bob 1MiB
as admin retention set logs/ --keep 3
as admin grant carol read prod/
as carol get prod/doc
echo 'open sesame' >files/passphrase
as carol passphrase set --from files/passphrase
as admin recovery split --recovery recovery.key --recovery-shares 2/3
as alice age recipient vault/dump >files/recipient
printf 'the dump' | age -R files/recipient -o files/age

as admin invite >files/token
as bob audit checkpoint >files/checkpoint
as bob audit prove "$(($(sed -n 2p files/checkpoint) - 1))" >files/proof
as admin backup files/backup
for name in prod/doc empty gone leaked large; do as bob history $name --json; done >want/history.jsonl
for list in user retention topic fn member; do as admin $list ls --json >want/$list.jsonl; done
as bob audit log --json >want/audit.jsonl
as bob attest double --json >want/attest.jsonl

# An owner is killed just after a write, which it has yet to ship and which no backup has.
printf late | as alice put late
quorate-testnet kill . n1
as admin quota ls --json >want/quota.jsonl
kill $n5 && wait $n5
quorate-testnet down .

# The fragments of n1 and n2 are halves of what the backup holds, so they take no room.
# Those of the others would double the size. They must be rebuilt to the byte.
sha256sum n[1235]/node/fragments/* >want/fragments.sha256
rm -r n[35]/node/fragments/* n4 n[123]/{pid,node.log} testnet.json
! grep -rlF -e "$work" -e "$2" . || exit
tar --create --sort=name --owner=0 --group=0 --numeric-owner -- * | zstd -19 --long=27 -f -o "$out"
