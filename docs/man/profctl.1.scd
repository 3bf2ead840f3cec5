profctl(1)

# NAME

profctl - ask profd where the time went

# SYNOPSIS

*profctl* [_COMMAND_] [_OPTION_...]

# DESCRIPTION

*profctl* asks *profd*(8) about the past of this machine: what went wrong and why, where the CPU went, what threads waited
for, which calls were slow and why, and which locks were contended. With no command, on a
terminal, it opens a browser, in which *?* lists the keys. Start with *profctl explain*. Root and members of the group *profd* may
ask; only root may change what is collected.

A _signal_ is a kind of profile, such as CPU time or waits. A _watched call_ is a function, system
call or tracepoint that profd times with a _probe_; *profctl probe list* shows them.

A query covers the last five minutes unless *--since* or *--until* says otherwise. A _TIME_ is one
of 10m, -10m, 1h30m, "2 hours ago", 03:15 (the most recent one), now, today, yesterday,
"monday 09:00", "2026-12-25 03:15:00", an RFC 3339 time, or @EPOCH. Each result states the time that
it covers, and any samples that were lost. Options may stand before or after operands.

With *--json* the result is one object. Durations are nanoseconds, in fields that end in \_ns, and
percentages run from 0 to 100. With *--signal event* such fields end in \_events, and with *--signal memory* in \_bytes.

# COMMANDS

@COMMANDS@

# ENVIRONMENT

*PROFD_SOCKET*
	The daemon's socket, if *--socket* is not given.

*NO_COLOR*
	Turns colour off. Only a terminal gets colour and progress lines.

*DEBUGINFOD_URLS*
	The servers that *symbols fetch* asks.

# EXIT STATUS

0 on success, even when the window is empty; 1 on failure; 2 for wrong usage. *run* exits as its
command did.

# SEE ALSO

*profd*(8), *profd.conf*(5), and the manual in _/usr/share/doc/profd_.
