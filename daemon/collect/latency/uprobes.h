/*
 * The uprobes of one user function, which follow its path from build to build. One thread only.
 *
 * The kernel ties a uprobe to an inode and an offset. If that file were overwritten, the uprobe
 * would corrupt the new code. So each file is held with a lease: the kernel makes whoever opens it
 * for writing wait, and sends SIGIO, and uprobes_are_stale() then takes the uprobes out.
 */
#pragma once

#include "daemon/collect/collector.h"
#include "daemon/collect/latency/links.h"

struct uprobes;

struct uprobe_program {
	int fd, jumps_fd; /* The program, and its map of indirect jumps. Borrowed. */
	uint16_t probe;
};

int uprobes_new(const struct collect_hooks *hooks, const char *path, const char *function,
		struct uprobes **ret);
/* Accepts NULL. Detach first. */
void uprobes_free(struct uprobes *uprobes);

/* Attaches to the file that is at the path now. Earlier builds stay attached. May take seconds. */
int uprobes_attach(struct uprobes *uprobes, const struct uprobe_program *program,
		   struct error *error);
/*
 * Detaches from files that are about to be written, and from earlier builds that no process runs.
 * Returns whether uprobes_attach() has anything new to try.
 */
bool uprobes_are_stale(struct uprobes *uprobes);
bool uprobes_are_attached(const struct uprobes *uprobes);
/* Hands over all links, to be closed. Does not block. */
void uprobes_detach(struct uprobes *uprobes, struct links *closing);
/* What a user should know of the newest build's probe, or NULL. */
const char *uprobes_caveat(const struct uprobes *uprobes);
