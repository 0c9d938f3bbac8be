# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Shared by the rig's scripts: locations, progress messages and the cache.

set -euo pipefail
shopt -s inherit_errexit

CHECKOUT=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
CACHE=$(realpath -m "${SLUICE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/sluice}")
export CHECKOUT SLUICE_CACHE=$CACHE

say() { printf 'sluice: %s\n' "$*" >&2; }
die() { say "$@"; exit 1; }

# A short digest of standard input, to name a cache entry after its inputs.
digest() { sha256sum | cut -c1-12; }

# cached NAME DESCRIPTION COMMAND...
#
# Prints the path of the cache entry NAME, first running COMMAND with that path
# appended if the entry is not complete. An interrupted COMMAND is run again on
# whatever it left behind, so it must either resume or start afresh.
cached() {
	local entry=$CACHE/$1 description=$2
	shift 2
	if [[ ! -e $entry.done ]]; then
		mkdir -p "$entry"
		(
			flock 9
			[[ ! -e $entry.done ]] || exit 0
			with_progress "$description" "$entry.log" "$@" "$entry"
			touch "$entry.done"
		) 9>"$entry.lock"
	fi
	echo "$entry"
}

# with_progress DESCRIPTION LOG COMMAND...
#
# Runs COMMAND with its output in LOG, and shows a line of it now and then.
with_progress() {
	local description=$1 log=$2 started=$SECONDS
	shift 2
	say "$description"
	(
		trap '[[ $? == 0 ]] || { tail -n 30 "$log" >&2; say "failed; the whole log is $log"; }' EXIT
		"$@" 2>&1 </dev/null | tee "$log" | sample_lines "$started"
	)
	say "done in $((SECONDS - started)) s"
}

sample_lines() {
	local started=$1 shown=$SECONDS line
	while IFS= read -r line; do
		((SECONDS - shown >= 15)) || continue
		shown=$SECONDS
		printf '  %4d s  %.100s\n' $((SECONDS - started)) "$line" >&2
	done
}
