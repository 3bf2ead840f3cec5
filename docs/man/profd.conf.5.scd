profd.conf(5)

# NAME

profd.conf - configuration of the always-on profiler

# SYNOPSIS

_/etc/profd/profd.conf_

# DESCRIPTION

The file need not exist. It has lines of _key_ = _value_ under section headings; keys before any
heading belong to [profd]. Comments start with # or ; at the start of a line or after a space.
Letter case, indentation, a byte order mark and CRLF make no difference. Lines hold up to 198 bytes
without their comment.

Durations need a unit: 250ms, 10 s, 1h30m, 14d. Sizes are in powers of 1024: 512M, 2 GB. Switches
are yes or no. A list is words between spaces or commas, and grows each time its key is repeated;
commas inside a pair: SPEC belong to it. *retention* refuses the unit M, which could mean months.

A mistake is reported with its line and cause. *profd --check-config* checks the file and prints
the values in force; *systemctl reload profd* applies it. The keys marked (restart) below need a
restart instead, and the log names any of those that has changed.

*preset = small* stands for memory = 20M, store = 64M, interval = 30s, write_interval = 10m,
idle_write_interval = 1h, frequency = 19 under [cpu] and 2 under [waits], instances = 32, slowest = 3, and
enabled = no under [blockers], [memory] and [runtimes].

# KEYS

This file sets nothing, and shows every key with its default.

```
@SAMPLE@
```

# SEE ALSO

*profd*(8), *profctl*(1)
