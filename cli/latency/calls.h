/* The parts of a page that `latency` and `why` share. All read the replies of io.profd.latency. */
#pragma once

#include "cli/cmdline/cli.h"
#include "cli/latency/chain.h"

/* The option, and the parameters of a method for the call named by the first operand, if any. */
#define SLOWER_THAN_OPTION(text)                                                                   \
	{                                                                                          \
		.name = "slower-than", .value = "DURATION", .help = (text)                         \
	}
int call_parameters(const struct cli *cli, json_t **ret, struct error *error);

/* A label's parts, with `between` in place of their separators. Cut short if it is very long. */
struct joined {
	char text[256];
};

struct joined join_parts(const char *label, const char *between);

/* Opens the page of one call. False if there is nothing to show, which the page then explains. */
bool page_call_header(struct page *page, const char *title);
/* At most `limit` of the single calls in an array, each with its fields and stack. */
void page_slowest(struct page *page, const json_t *calls, size_t limit);
/* The calls in flight. Unless `all`, only those that have lasted long enough to be noticed. */
void page_in_flight(struct page *page, size_t limit, bool all);
/* Notes on what one probe missed, from the reply or from a row of it. */
void page_call_losses(struct page *page, const json_t *probe);

/* A duration with no zeros after the point, and in seconds however long. */
struct figure format_round(uint64_t ns, const char *space);
/* Draws an array of buckets as at most some twenty bars, with round numbers for edges. */
void page_histogram(struct page *page, const json_t *buckets);
