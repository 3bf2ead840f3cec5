/*
 * The SQL table `blobs`. A large interval has a row there for each half of each of its tables.
 * Small intervals mostly repeat each other, so a run of them that one transaction saves is
 * compressed as one row, a bundle. That row has the last id of the run's last interval, which no
 * table uses, and so is removed with that interval.
 */
#pragma once

#include "daemon/store/blob.h"
#include "daemon/store/db.h"

/* An interval, as far as its blobs are concerned. */
struct blob_owner {
	int level;
	int64_t end_ns;
	int64_t first_id, last_id;
};

/* Set `db` and `codec`, and zero the rest, which lasts for one transaction. */
struct blobs {
	struct db *db;
	struct blob_codec *codec;

	/* The run of intervals whose blobs are not inserted yet. */
	VEC(struct blob_owner) run;
	VEC(struct waiting_blob) waiting;
	struct bytes compressed; /* Those blobs, one after the other. */
	size_t plain_bytes;
	bool bundling; /* This run or an earlier one has had more than one interval. */

	/* The bundle that was read last, expanded. */
	struct bytes bundle;
	int64_t bundle_first_id, bundle_id;
};

/* Ends a transaction. Blobs that were not flushed are dropped. */
void blobs_reset(struct blobs *blobs);

/*
 * Saves an interval's compressed blobs, which are in the order of their ids; empty ones are
 * passed over. Its row in `intervals` must exist, since `bytes` there is corrected for a bundle.
 */
int blobs_add(struct blobs *blobs, const struct blob_owner *owner, const struct bytes *list,
	      size_t count);
/* Inserts the blobs that wait. It must come before the commit. */
int blobs_flush(struct blobs *blobs);

/* Expands one blob. -EBADMSG if it is missing or damaged. */
int blobs_load(struct blobs *blobs, const struct blob_owner *owner, int64_t id, struct bytes *ret);
/* Calls `each` with every expanded blob. Returns how many were damaged, or gave -EBADMSG. */
int blobs_walk(struct blobs *blobs, const struct blob_owner *owner,
	       int (*each)(void *data, struct cursor plain), void *data);
/* Those of one level must go oldest first, unless the older ones have been unbundled. */
int blobs_remove(struct blobs *blobs, const struct blob_owner *owner);
/* Gives an interval rows of its own, so that it can outlast the later ones. Updates `*bytes`. */
int blobs_unbundle(struct blobs *blobs, const struct blob_owner *owner, int64_t *bytes);
/* Copies all blobs but one, and nothing of any other interval. */
int blobs_copy(struct blobs *from, struct blobs *to, const struct blob_owner *owner,
	       int64_t skipped_id);

/* Expands a row's data if it is a bundle, and returns the first id in it. -EBADMSG if it is not. */
int64_t blobs_bundle_first_id(struct blob_codec *codec, const void *blob, size_t size,
			      struct bytes *ret_plain);
