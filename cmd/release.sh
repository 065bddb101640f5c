#!/usr/bin/env bash
# Builds the archives, the Debian packages and their checksums. See docs/install.md.
set -euo pipefail
shopt -s inherit_errexit
umask 022

all=(linux/amd64 linux/arm64 darwin/amd64 darwin/arm64)
die() { echo "release.sh: $*" >&2 && exit 2; }
usage="usage: cmd/release.sh [-o DIR] [-v VERSION] [TARGET...]; the targets are ${all[*]}"

root=$(cd "$(dirname "$0")/.." && pwd)
out=$root/dist version=
while getopts o:v: flag; do
	case $flag in
	o) out=$(realpath -m -- "$OPTARG") ;;
	v) version=$OPTARG ;;
	*) die "$usage" ;;
	esac
done
shift $((OPTIND - 1))
(($#)) || set -- "${all[@]}"
for target; do
	[[ $target != *" "* && " ${all[*]} " == *" $target "* ]] || die "unknown target '$target'; $usage"
	[[ $target != linux/* ]] || command -v dpkg-deb >/dev/null || die "$target needs dpkg-deb"
done
[[ $(tar --version) == *GNU* ]] || die "it needs GNU tar"
cd "$root"

# Nothing but the source, the version and the release of Go may decide the bytes.
export LC_ALL=C TZ=UTC CGO_ENABLED=0 GOFLAGS=-trimpath GOAMD64=v1 GOARM64=v8.0 GOFIPS140=off GOWORK=off
unset GZIP TAR_OPTIONS
if [[ -e .git ]]; then
	: "${SOURCE_DATE_EPOCH:=$(git log -1 --no-show-signature --format=%ct)}"
	: "${version:=$(git describe --tags --match 'v[0-9]*' --exact-match 2>/dev/null || true)}"
	: "${version:=v0.0.0-$(date -d "@$SOURCE_DATE_EPOCH" +%Y%m%d%H%M%S)-$(git rev-parse --short=12 HEAD)}"
	[[ -z $(git status --porcelain) ]] || version+=+dirty
else
	[[ -n $version ]] || die "this is no git clone, so name the release with -v"
	: "${SOURCE_DATE_EPOCH:=$(stat -c %Y go.mod)}" # `git archive` dates files by their commit
fi
export SOURCE_DATE_EPOCH
[[ $version =~ ^v[0-9]+\.[0-9]+\.[0-9]+([-+][0-9A-Za-z.+-]+)?$ ]] || die "a version looks like v1.2.3 or v1.2.3-rc.1, and not '$version'"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$out"

licences() { find "$1" -maxdepth 1 -type f -iregex '.*/\(\(un\)?licen[cs]e\|copying\|copyright\|notice\|patents\)[^/]*' ! -name '*.go'; }

# notices prints the licences of all that is linked in: each module's, and those of its folders in use.
notices() {
	echo "Quorate's binaries contain the software below. Each part is unchanged, and its source is the"
	echo "Go module of that name and version: \`go mod download MODULE@VERSION\` fetches it."
	{
		printf 'Go %s\t%s\n' "$(go env GOVERSION)" "$(go env GOROOT)/LICENSE"
		go list -deps -f $'{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}}\t{{.Dir}}\t{{$.Dir}}{{end}}{{end}}' ./cmd/... |
			while IFS=$'\t' read -r module top dir; do
				[[ -n $(licences "$top") ]] || die "$module has no licence file"
				while [[ $dir == "$top"* ]]; do
					licences "$dir" | while read -r file; do printf '%s%s\t%s\n' "$module" "${file#"$top"}" "$file"; done
					dir=${dir%/*}
				done
			done
	} | sort -u | while IFS=$'\t' read -r title file; do
		printf '\n======== %s\n\n' "$title"
		cat "$file"
	done
}

# settle DIR takes the checkout's modes and dates off a tree.
settle() {
	chmod -R u=rwX,go=rX,a-s "$1"
	find "$1" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
}

# debian DIR FILE packs what an archive holds. The package owns nothing under /etc or /var,
# so dpkg never removes a node's settings or data.
debian() {
	local tree=$work/debian
	mkdir -p "$tree"/{DEBIAN,usr/{bin,lib/systemd/system,share/doc}}
	mv "$1"/{quorate,quorate-testnet,age-plugin-quorate} "$tree/usr/bin"
	sed 's|^ExecStart=/usr/local/bin/|ExecStart=/usr/bin/|' "$1/quorate.service" >"$tree/usr/lib/systemd/system/quorate.service"
	# Slim systems drop all of /usr/share/doc but this file.
	cat "$1/LICENSE" "$1/THIRD-PARTY-NOTICES" >"$1/copyright"
	rm "$1"/{quorate.service,THIRD-PARTY-NOTICES}
	mv "$1" "$tree/usr/share/doc/quorate"
	install -m 755 cmd/debian/{postinst,prerm,postrm} "$tree/DEBIAN"
	(cd "$tree" && find usr -type f | sort | xargs -d '\n' md5sum >DEBIAN/md5sums)
	{
		cat cmd/debian/control
		echo "Version: $(tr - '~' <<<"${version#v}")" # so that 1.0.0~rc.1 comes before 1.0.0
		echo "Architecture: $GOARCH"
		echo "Installed-Size: $(($(find "$tree/usr" -type f -exec cat {} + | wc -c) / 1024))"
	} >"$tree/DEBIAN/control"
	settle "$tree"
	dpkg-deb --root-owner-group -Zgzip -z6 --build "$tree" "$2" >/dev/null
	rm -r "$tree"
}

for target; do
	export GOOS=${target%/*} GOARCH=${target#*/}
	name=quorate_${version#v}_${GOOS}_$GOARCH
	dir=$work/$name
	echo "Building $name" >&2
	go build -buildvcs=false -ldflags "-s -w -X $(go list -m)/node/version.release=$version" -o "$dir/" ./cmd/...
	notices >"$dir/THIRD-PARTY-NOTICES"
	cp -R LICENSE ./*.md docs "$dir"
	[[ $GOOS != linux ]] || cp docs/quorate.service "$dir"
	settle "$dir"
	tar -C "$work" --format=gnu --sort=name --owner=0 --group=0 --numeric-owner -c "$name" | gzip -n >"$work/$name.tar.gz"
	[[ $GOOS != linux ]] || debian "$dir" "$work/$name.deb"
	rm -rf "$dir"
	mv "$work/$name".* "$out"
done

cd "$out"
sha256sum "quorate_${version#v}_"* | tee SHA256SUMS
