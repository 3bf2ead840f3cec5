#!/bin/sh
# Install profd under /opt/profd and start it, or with --remove take it away. History, in
# /var/lib/profd, and the configuration, in /etc/profd, are kept either way.
set -eu

prefix=/opt/profd
units=/etc/systemd/system
here=$(dirname "$0")

die() { echo "install.sh: $1" >&2; exit "${2:-1}"; }
has_systemd() { [ -d /run/systemd/system ]; }

remove() {
	for unit in "$prefix"/lib/systemd/system/*; do
		if has_systemd; then systemctl disable --quiet --now "${unit##*/}"; fi
		rm -f "$units/${unit##*/}"
	done
	rm -rf /usr/local/bin/profctl /usr/local/sbin/profd "$prefix"
	if has_systemd; then systemctl daemon-reload; fi
}

install_files() {
	mkdir -p /opt /usr/local/bin /usr/local/sbin
	rm -rf "$prefix.new"
	cp -R "$here/profd" "$prefix.new"
	chmod -R a+rX "$prefix.new"
	rm -rf "$prefix"
	mv "$prefix.new" "$prefix"
	ln -sf "$prefix/bin/profctl" /usr/local/bin/
	ln -sf "$prefix/sbin/profd" /usr/local/sbin/
}

start_service() {
	cp "$prefix"/lib/systemd/system/* "$units/"
	systemd-sysusers "$prefix/lib/sysusers.d/profd.conf"
	systemctl daemon-reload
	systemctl enable --quiet profd
	systemctl reset-failed profd profd.socket 2>/dev/null || :
	began=$(date +%s)
	if ! systemctl restart profd; then
		systemctl stop profd
		journalctl --sync
		reason=$(journalctl --quiet --identifier=profd --since="@$began" --lines=1 --output=cat)
		die "profd did not start: ${reason:-see systemctl status profd}"
	fi
	systemctl try-restart profd-metrics profd-push
}

[ $# = 0 ] || [ "$*" = --remove ] || die "usage: install.sh [--remove]" 2
[ "$(id -u)" = 0 ] || die "run this as root"
if [ $# = 1 ]; then
	[ -d "$prefix" ] || die "profd is not installed in $prefix"
	remove
	exit
fi
[ ! -e /usr/sbin/profd ] || die "a package has installed /usr/sbin/profd; remove it first"
ls "$here/profd/lib/ld-linux-$(uname -m | tr _ -)".so.* >/dev/null 2>&1 ||
	die "this tarball is not for $(uname -m)"
install_files
if has_systemd; then
	start_service
	echo "profd is running. Try: profctl status"
else
	echo "profd is installed. This machine has no systemd, so have its init run /usr/local/sbin/profd."
fi
