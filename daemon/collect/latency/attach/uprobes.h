/*
 * The uprobes of one user function, which follow its path from build to build. One thread only.
 *
 * The kernel ties a uprobe to an inode and an offset. If that file were overwritten, the uprobe
 * would corrupt the new code. So each file is held with a lease: the kernel makes whoever opens it
 * for writing wait, and sends SIGIO, and uprobes_yield_to_writers() then takes the uprobes out.
 */
#pragma once

#include <sys/queue.h>

#include "daemon/collect/collector.h"
#include "daemon/collect/latency/attach/links.h"

LIST_HEAD(uprobes_list, uprobes);

struct uprobes_setup {
	struct uprobes_list *all; /* Those of one file share its lease. */
	const struct collect_hooks *hooks;
	int program_fd, jumps_fd; /* The program, and its map of indirect jumps. Borrowed. */
	uint16_t probe;
};

int uprobes_new(const struct uprobes_setup *setup, const char *path, const char *function,
		struct uprobes **ret);
/*
 * Attaches to the file that is at the path now, which may take seconds. Earlier builds stay
 * attached. *ret_caveat is what a user should know of this build's probe, or NULL.
 */
int uprobes_attach(struct uprobes *uprobes, const char **ret_caveat, struct error *error);

/* Detaches from all files that are about to be written. Call it before anything slow. */
void uprobes_yield_to_writers(struct uprobes_list *all);

/* The rest accept NULL. */

/*
 * Detaches from a file that has changed, and from earlier builds that no process runs.
 * Returns whether uprobes_attach() has anything new to try.
 */
bool uprobes_are_stale(struct uprobes *uprobes);
bool uprobes_are_attached(const struct uprobes *uprobes);
/* The links in each of the files that it is attached to, by index, and then NULL. */
struct links *uprobes_links(struct uprobes *uprobes, size_t index);
/* Hands over all links, to be closed. Does not block. */
void uprobes_detach(struct uprobes *uprobes, struct links *closing);
/* Detach first. */
void uprobes_free(struct uprobes *uprobes);
