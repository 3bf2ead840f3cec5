profd(8)

# NAME

profd - always-on profiler for Linux

# SYNOPSIS

*systemctl enable --now profd*

*profd* [_FLAG_...]

# DESCRIPTION

*profd* counts CPU samples, waiting threads, lock contention, memory growth and the latency of
calls in BPF maps. It reads those every ten seconds, resolves the symbols, looks for incidents, and
keeps 14 days of history in at most 512 MB.
*profctl*(1) asks about that history. *profd* needs Linux 6.1 or later with BTF, on x86-64 or arm64.

It runs in the foreground and logs to standard error. It never uses the network. It measures its
own cost, and collects less if that exceeds 1% of the machine.

# FLAGS

Flags win over the configuration file.

*--config* _FILE_
	Read this file, which need not exist, instead of _/etc/profd/profd.conf_.

*--socket* _PATH_
	Listen here. A socket that systemd passes takes its place.

*--state-dir* _DIR_
	Keep history here.

*--only-cgroup* _DIR_
	Observe only this cgroup v2 directory and those up to 16 levels below it.

*--frequency* _HZ_
	CPU samples a second on each CPU, from 1 to 10000.

*--event* _NAME_
	*cpu-clock*, or *cycles* where there is a PMU.

*--interval* _DURATION_
	The length of one stored interval, which is how finely recent history is divided.

*--no-collect*
	Load no BPF and change nothing; serve the store in *--state-dir*, which may be a copy from
	another machine or a snapshot. Needs no privilege, and reads no configuration file unless
	*--config* names one.

*--check-config*
	Check the configuration, print the values in force, and exit.

*--help*, *--version*
	Print that and exit.

# SIGNALS

*SIGTERM*, *SIGINT*
	Store what has been collected, and stop.

*SIGHUP*
	Read the configuration again. If it has a mistake, the old one stays.

# ENVIRONMENT

*PROFD_DEBUG*
	If it is set, log libbpf's messages, the verifier's, and how long each step takes.

*PROFD_HOST_PID*
	A process whose mounts are the machine's, where profd's own are a container's. The image sets it to 1.

# FILES

_/etc/profd/profd.conf_
	See *profd.conf*(5).

_/run/profd/profd.sock_
	The Varlink socket, for root and the group *profd*.

_/run/profd/profd.sock.spool_
	A copy of the intervals that wait to be written, so that a kill loses none.

_/var/lib/profd_
	History, the cache of symbols and unwind tables, fetched debug files and saved probes.

# SECURITY

The service runs as root with ten capabilities, and parses untrusted files only in confined
processes. _security.md_ in the manual gives the reason for each capability.

Members of the group *profd* see what every user's processes ran and waited for, so add only those
whom you would let read the system journal.

# EXIT STATUS

0 after a clean stop, 1 if it could not start, 2 for wrong usage.

# SEE ALSO

*profctl*(1), *profd.conf*(5), and the manual in _/usr/share/doc/profd_.
