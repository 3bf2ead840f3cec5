/*
 * A copy of the closed intervals that wait to be stored, so that a kill of the daemon loses none.
 * It is a file beside the socket. That is in /run, which is memory, so it costs no writes to a
 * disk. One thread at a time.
 */
#pragma once

#include "daemon/store/format.h"
#include "daemon/store/store.h"

/*
 * An interval as the spool has it, which is a twentieth of its size. It needs no other data to be
 * read but the format of the build that packed it.
 */
int spool_pack(const struct interval *interval, struct bytes *ret);
/* Only `tables` get their rows. */
int spool_unpack(const struct bytes *packed, const struct store_format *format, table_mask tables,
		 struct interval **ret);

struct spool {
	char path[PATH_MAX + sizeof(".spool")];
	uint64_t owner; /* Identifies the state directory. */
	int fd;		/* -1 until an interval is added. */
	uint64_t bytes;
};

void spool_init(struct spool *spool, const struct config *config);
/* Appends a packed interval. A failure harms none of the earlier ones. */
int spool_add(struct spool *spool, const struct bytes *packed);
/* Puts these intervals in place of all that it has, in one step. A failure changes nothing. */
int spool_replace(struct spool *spool, const struct bytes *const *packed, size_t count);
/* Removes the file, once its intervals are stored. */
void spool_clear(struct spool *spool);
/* Leaves the file for the next daemon. */
void spool_close(struct spool *spool);

/* Takes over an interval, unless it fails. */
typedef int (*spool_take_fn)(void *data, struct interval *interval);
/*
 * Hands over, in order, the intervals that an earlier daemon left for this state directory. A last
 * one that the kill cut short is passed over. -EBADMSG at any other damage.
 */
int spool_recover(const struct spool *spool, spool_take_fn take, void *data);
/* The same, for the bytes of such a file. */
int spool_parse(const void *bytes, size_t size, uint64_t owner, spool_take_fn take, void *data);
