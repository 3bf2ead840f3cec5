#include "daemon/query/releases.h"

#include "daemon/model/memory.h"
#include "lib/hash.h"

struct release {
	uint64_t key, bytes;
};

/* Offsets within functions play no part, since a roll-up may have taken those of the gain. */
static uint64_t key_of(const struct dict *dict, const struct sample *sample)
{
	const uint32_t *label = dict_labels(dict, sample->labels)->value;
	uint64_t key = hash_u64(hash_u64((uint64_t)label[LABEL_PID] << 32 | label[LABEL_COMM]) +
				label[LABEL_TYPE]);
	size_t depth;
	const uint32_t *frames = dict_stack(dict, sample->stack, &depth);

	for (size_t i = 0; i < depth; i++) {
		const struct frame *frame = dict_frame(dict, frames[i]);

		key = hash_u64(hash_u64(key + frame->object) +
			       (frame->symbol || frame->start ? frame->start : frame->offset));
	}
	return key;
}

/*
 * Light processes share rows that have no pid. A view that tells running processes from ended ones
 * cannot do so there, and would show all the jobs of a build as one process that grows.
 */
static bool ending_releases(const struct filter *filter, const struct dict *dict,
			    const struct sample *sample)
{
	return filter->running ||
	       (filter->endings && !dict_labels(dict, sample->labels)->value[LABEL_PID]);
}

static int add_releases(void *data, const struct interval *interval)
{
	struct releases *releases = data;

	vec_foreach(sample, &interval->samples[SIGNAL_MEMORY]) {
		enum memory_row kind = memory_row_of(interval->dict, sample);
		struct release *release;

		if (kind == MEMORY_GAINED ||
		    (kind == MEMORY_ENDED &&
		     !ending_releases(&releases->query->filter, interval->dict, sample)))
			continue;
		release = table_find(releases->query->pool, &releases->by_stack,
				     key_of(interval->dict, sample));
		if (!release)
			return -ENOMEM;
		release->bytes += sample->value;
	}
	return query_check(releases->query, NULL);
}

int releases_read(struct query *query, const struct scan *scan, struct releases *ret,
		  struct error *error)
{
	struct scan first = *scan;

	*ret = (struct releases){ .query = query };
	first.parts = PART_SAMPLES(SIGNAL_MEMORY);
	first.each = add_releases;
	first.data = ret;
	first.dict = query->dict;
	return history_scan(query->history, &first, error);
}

/* Returns whether the row is to stay. */
static bool apply_to_row(struct releases *releases, const struct dict *dict, struct sample *row)
{
	enum memory_row kind = memory_row_of(dict, row);
	struct release *release = NULL;

	if (kind != MEMORY_GAINED)
		return kind == MEMORY_ENDED && releases->query->filter.endings;
	if (releases->by_stack.count)
		release = table_get(&releases->by_stack, key_of(dict, row));
	if (release)
		memory_cancel(row, &release->bytes);
	return row->value;
}

void releases_apply(struct releases *releases, struct interval *interval)
{
	__auto_type rows = &interval->samples[SIGNAL_MEMORY];
	size_t kept = 0;

	vec_foreach(row, rows)
		if (apply_to_row(releases, interval->dict, row))
			rows->items[kept++] = *row;
	rows->count = kept;
}
