/* Runs commands on a thread of their own, one at a time, so that keys never wait for a query. */
#pragma once

#include <stdatomic.h>

#include "cli/cmdline/cli.h"
#include "lib/worker.h"

struct load {
	/* Command lines, each a list of words. The tables of later ones are added to the first. */
	json_t *commands;
	/* Where no command shows what is wanted, this takes their place. */
	int (*fill)(struct client *client, const json_t *query, struct page *page,
		    struct error *error);
	json_t *query;
	struct page page; /* Has its width beforehand, and is laid out afterwards. */
	struct error error;
	int result;
};

struct loader {
	const struct cli *cli;
	struct worker *worker;
	int done_fd; /* Readable when loader_finish() may be called. */
	bool busy;
	int64_t started_ns;
	atomic_bool cancelled;
	struct load load;
};

/* The client belongs to the loader until loader_close(), which follows whatever the result. */
int loader_open(struct loader *loader, const struct cli *cli);
void loader_close(struct loader *loader);

/* Takes over the load. The loader must not be busy. */
int loader_start(struct loader *loader, struct load *load);
/* Has the load end soon, with -ECANCELED. */
void loader_cancel(struct loader *loader);
/* Hands the load back. */
struct load loader_finish(struct loader *loader);
void load_free(struct load *load);
