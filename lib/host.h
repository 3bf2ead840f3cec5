/* What the daemon checks before it starts, and `profctl doctor` checks without it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* It has every feature. An older kernel may have had them backported, so this is only advice. */
#define HOST_ADVISED_KERNEL "6.1"
#define HOST_BTF "/sys/kernel/btf/vmlinux"

enum lockdown {
	LOCKDOWN_UNKNOWN,
	LOCKDOWN_NONE,
	LOCKDOWN_INTEGRITY,
	LOCKDOWN_CONFIDENTIALITY,
};

/* What the kernel's BTF says of it. */
struct kernel_features {
	bool has_btf;
	const char
		*missing_helper; /* A BPF helper without which nothing can be collected, or NULL. */
	bool has_maple_tree;	 /* Without it, no user address can be traced to its file. */
	bool has_lock_tracepoints;
};

struct kernel_features host_kernel_features(void);
/* The same, from the bytes of the BTF. */
struct kernel_features kernel_features_in(const void *btf, size_t size);
enum lockdown host_lockdown(void);
/* The folder in /proc of a process with the machine's mounts. In a container that is not "self". */
const char *host_process(void);
/* These two are about the calling process. */
bool host_may_load_bpf(void);
bool host_in_pid_namespace(void);
