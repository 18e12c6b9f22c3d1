umask 077
# Not /tmp, which may be small or mounted noexec.
work=$(mktemp -d "$parent/hyperkube-download.XXXXXX")
trap 'rm -rf "$work"' EXIT

# download URL SHA256 FILE. A wrong sum is retried too: it may be a cut transfer or a proxy's error page.
download() {
	for pause in 1 2 4 8 15 30 60 60 0; do
		if curl --fail --silent --show-error --location --globoff --connect-timeout 10 \
			--speed-limit 1024 --speed-time 30 --output "$work/$3" "$1"; then
			echo "$2  $work/$3" | sha256sum -c >/dev/null 2>&1 && return
			echo "hyperkube: the $3 does not have the SHA-256 $2" >&2
		fi
		sleep $pause
	done
	fail "could not download the $3; check the address, then run: sh $0"
}

command -v curl >/dev/null || fail "curl is missing; install it, then run: sh $0"
command -v zstd >/dev/null || [ -n "$binary" ] || fail "zstd is missing; install it, then run: sh $0"
download "$bundle" "$bundle_sum" bundle
if command -v zstd >/dev/null; then
	zstd -dc "$work/bundle" | tar -xOf - usr/bin/hyperkube >"$work/hyperkube"
else
	download "$binary" "$binary_sum" hyperkube
fi
chmod +x "$work/hyperkube"
umask 022
"$work/hyperkube" node install "$work/bundle" --sha256 "$bundle_sum"
hyperkube node configure
