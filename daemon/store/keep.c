/*
 * Keeps the raw intervals around incidents when expiry comes to them. Expiry works through the raw
 * level from its oldest end, so all that it has passed over and left is kept. That point is not
 * stored: after a restart, expiry passes over the same intervals again.
 */
#include "daemon/store/internal.h"

/* An incident is in the record within this long of the start of its lead, but for a slow leak. */
#define HORIZON_NS (INCIDENT_LEAD_NS + 3 * NS_PER_MIN)
/* Kept intervals keep the names of their code too, so even they go in the end. */
#define EXTRA_AGE_NS (30 * NS_PER_DAY)

struct span_reader {
	struct catalog *catalog;
	struct kept_spans *spans;
};

static int add_span(struct kept_spans *spans, int64_t since_ns, int64_t until_ns)
{
	vec_foreach(span, &spans->list)
		if (since_ns <= span->until_ns && until_ns >= span->since_ns) {
			*span = (struct kept_span){ MIN(since_ns, span->since_ns),
						    MAX(until_ns, span->until_ns) };
			return 0;
		}
	return vec_push(&spans->list, (struct kept_span){ since_ns, until_ns });
}

/* Symptoms have no stacks, so only a damaged blob lists any frames. */
static int64_t refuse_frame(void *data, const struct stored_frame *frame)
{
	return -EBADMSG;
}

static int read_spans(void *data, const struct entry *entry)
{
	const struct span_reader *reader = data;
	__cleanup(dict_freep) struct dict *dict = NULL;
	__cleanup(table_release) struct table table = table_empty(TABLE_SYMPTOMS, NULL);
	int r;

	if (!(entry->tables[VARIANT_MAIN] & PART_SYMPTOMS))
		return 0;
	table.dict = dict = dict_new();
	table.start_ns = entry->start_ns;
	r = dict ? catalog_load_table(reader->catalog,
				      &(struct unpacker){ &reader->catalog->codec, DETAIL_LEAF,
							  .frame_of = refuse_frame },
				      entry, VARIANT_MAIN, &table)
		 : -ENOMEM;
	for (size_t i = 0; r == 0 && i < table.rows.count; i++) {
		const struct symptom *symptom = table_row(&table, i);

		if (symptom->state != INCIDENT_RAISED)
			continue;
		r = add_span(reader->spans, symptom->since_ns - INCIDENT_LEAD_NS,
			     MIN(entry->end_ns, symptom->since_ns + INCIDENT_KEPT_NS));
		/* A symptom that has ended is repeated for as long as any other of its incident
		 * lasts. */
		if (r == 0 && symptom->ended &&
		    entry->start_ns < symptom->until_ns + INCIDENT_TAIL_NS)
			r = add_span(reader->spans, entry->start_ns, entry->end_ns);
	}
	return r == -EBADMSG ? 0 : r;
}

int keep_if_incident(struct store *store, struct kept_spans *spans, struct entry *entry)
{
	struct span_reader reader = { store->catalog, spans };

	if (!store->limits.kept_bytes)
		return 0;
	if (entry->end_ns > spans->known_until_ns) {
		int r;

		spans->known_until_ns = entry->end_ns + HORIZON_NS;
		store->catalog->codec.spent = 0;
		r = catalog_walk(store->catalog, 0, entry->start_ns,
				 spans->known_until_ns + HORIZON_NS, read_spans, &reader);
		if (r < 0)
			return r;
	}
	vec_foreach(span, &spans->list)
		if (entry->end_ns > span->since_ns && entry->start_ns < span->until_ns) {
			int r = catalog_unbundle(store->catalog, entry);

			if (r < 0)
				return r;
			store->kept.until_ns = entry->end_ns;
			store->kept.bytes += entry->bytes;
			return 1;
		}
	return 0;
}

int keep_remove_oldest(struct store *store, int64_t until_ns)
{
	struct entry oldest;
	int r = store->kept.bytes ? catalog_next(store->catalog, 0, 0, &oldest) : 0;

	if (r <= 0 || oldest.end_ns > MIN(until_ns, store->kept.until_ns))
		return MIN(r, 0);
	r = catalog_remove(store->catalog, &oldest);
	store->kept.bytes -= MIN(oldest.bytes, store->kept.bytes);
	return r < 0 ? r : 1;
}

int keep_within_limits(struct store *store, int64_t cutoff_ns)
{
	return keep_remove_oldest(store, (uint64_t)store->kept.bytes > store->limits.kept_bytes
						 ? INT64_MAX
						 : cutoff_ns - EXTRA_AGE_NS);
}
