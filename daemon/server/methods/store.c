/* io.profd.store. A snapshot is sent to the client: the daemon writes to no path that one names. */
#include <resolv.h>

#include "daemon/server/method.h"
#include "daemon/writer/span_inlines.h"

#define PIECE_BYTES (96 * KIB)

EMBED(store_description, "include/varlink/io.profd.store.varlink");

static int count_samples(void *data, const struct interval *interval)
{
	vec_foreach(sample, &interval->samples[SIGNAL_CPU])
		*(uint64_t *)data += sample->count;
	return 0;
}

static int send_file(struct request *request, const struct store_snapshot *snapshot)
{
	__autofree uint8_t *piece = malloc(PIECE_BYTES);
	__autofree char *text = malloc(2 * PIECE_BYTES);
	int r = piece && text ? 0 : -ENOMEM;

	for (uint64_t at = 0; r >= 0 && at < snapshot->bytes;) {
		ssize_t size = pread(snapshot->fd, piece, PIECE_BYTES, (off_t)at);

		if (size <= 0)
			return size ? -errno : -EIO;
		b64_ntop(piece, (size_t)size, text, 2 * PIECE_BYTES); /* Base64. */
		r = request_stream(request, OBJECT(TEXT("data", text)));
		at += (uint64_t)size;
	}
	return r;
}

static int check_request(const struct request *request, struct error *error)
{
	const char *key;
	json_t *value;

	if (!request->more)
		return error_set(error, -EINVAL,
				 "a snapshot comes in several replies; call with \"more\"");
	json_object_foreach(json_object_get(request->parameters, "query"), key, value)
		if (!streq(key, "since_ns") && !streq(key, "until_ns") && !json_is_null(value))
			return error_set(
				error, -EINVAL,
				"a snapshot holds all of a window; give since_ns and until_ns only");
	return 0;
}

/* Whoever gets the snapshot may not have the files. */
static int find_inlines(struct query *query, struct span_inlines *span)
{
	__cleanup(inline_lookup_end) struct inline_lookup lookup =
		inline_lookup_start(query->symbols, query->asker, true,
				    (query->limits->deadline_ns - clock_ns(CLOCK_MONOTONIC)) / 2);
	int r;

	*span = (struct span_inlines){ query->history, query->seen.since_ns, query->seen.until_ns,
				       .cancelled = query->limits->cancelled };
	r = span_inlines_find(span, &lookup);
	if (span->cut_short)
		query_notice(query,
			     "the snapshot lacks some inlined functions, which were too many "
			     "to look up; a shorter window would have them");
	return r;
}

static int method_snapshot(struct request *request, struct query *query, json_t *reply,
			   struct error *error)
{
	__cleanup(store_snapshot_free) struct store_snapshot snapshot = { 0 };
	__cleanup(span_inlines_free) struct span_inlines inlines = { 0 };
	uint64_t samples = 0;
	struct scan scan = { .parts = PART_SAMPLES(SIGNAL_CPU),
			     .each = count_samples,
			     .data = &samples };
	struct snapshot_request window = {
		.since_ns = query->since_ns,
		.until_ns = query->until_ns,
		.inlines = &inlines.kept,
		.cancelled = query->limits->cancelled,
		.may_have_addresses = request_may_see_addresses(request),
	};
	int r = check_request(request, error);

	query->history->cuts = CUTS_NONE;
	if (r == 0)
		r = query_scan(query, &scan, error);
	if (r >= 0 && query->seen.intervals)
		r = find_inlines(query, &inlines);
	if (r >= 0)
		r = history_snapshot(query->history, window, &snapshot, error);
	if (r < 0)
		return r;
	if (!query->seen.intervals)
		query_explain_empty(query, "samples");
	/* An open reader makes the store's log grow, and the client may be slow. */
	history_close(query->history);
	r = send_file(request, &snapshot);
	if (r >= 0)
		r = history_open(query->history, snapshot.store, NULL, error);
	if (r < 0)
		return r;
	PUT(reply, NUMBER("bytes", snapshot.bytes), NUMBER("samples", samples));
	return 0;
}

static const struct method methods[] = {
	{ .name = "Snapshot", .query = method_snapshot },
	{ 0 },
};

const struct interface store_interface = { "io.profd.store", store_description, methods };
