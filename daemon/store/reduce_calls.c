#include "daemon/store/reduce_calls.h"

/* Each interval works out the wall time of a call's start anew, so sightings differ a little. */
#define JITTER_NS NS_PER_MS
#define MOST_IN_FLIGHT 1024

enum call_state {
	CALL_ENDED,
	CALL_NO_LONGER_SEEN,
	CALL_IN_FLIGHT,
	CALL_SUPERSEDED,
};

struct candidate {
	struct call call;
	uint32_t probe;
	enum call_state state;
};

static int64_t end_of(const struct call *call)
{
	return call->start_ns + (int64_t)MIN(call->duration_ns, STORE_MAX_TIME);
}

static int compare_starts(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	if (a->probe != b->probe)
		return COMPARE(a->probe, b->probe);
	return a->call.tid != b->call.tid ? COMPARE(a->call.tid, b->call.tid)
					  : COMPARE(a->call.start_ns, b->call.start_ns);
}

static int compare_ranks(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	if (a->probe != b->probe || a->state != b->state)
		return a->probe != b->probe ? COMPARE(a->probe, b->probe)
					    : COMPARE(a->state, b->state);
	if (a->call.duration_ns != b->call.duration_ns)
		return COMPARE(b->call.duration_ns, a->call.duration_ns);
	return compare_starts(a, b);
}

static bool is_same_call(const struct candidate *a, const struct candidate *b)
{
	return a->probe == b->probe && a->call.tid == b->call.tid &&
	       llabs(a->call.start_ns - b->call.start_ns) <= JITTER_NS &&
	       a->call.detail == b->call.detail;
}

static void supersede(struct candidate *early, const struct candidate *late)
{
	/* Nested calls that one interval saw in flight end together, and are both kept. */
	int64_t margin = late->call.in_flight ? JITTER_NS : -JITTER_NS;

	if (early->call.in_flight && is_same_call(early, late) &&
	    end_of(&late->call) - margin > end_of(&early->call))
		early->state = CALL_SUPERSEDED;
}

static void find_states(struct candidate *list, size_t count)
{
	int64_t last_sighting = 0;

	qsort(list, count, sizeof(*list), compare_starts);
	for (size_t i = 0; i < count; i++)
		if (list[i].call.in_flight)
			last_sighting = MAX(last_sighting, end_of(&list[i].call));
	for (size_t i = 0; i < count; i++)
		if (list[i].call.in_flight)
			list[i].state = end_of(&list[i].call) > last_sighting - NS_PER_SEC
						? CALL_IN_FLIGHT
						: CALL_NO_LONGER_SEEN;
	for (size_t i = 0; i < count; i++) {
		for (size_t j = i + 1; j < count && list[j].call.tid == list[i].call.tid &&
				       list[j].call.start_ns - JITTER_NS <= list[i].call.start_ns &&
				       list[j].probe == list[i].probe;
		     j++) {
			supersede(&list[i], &list[j]);
			supersede(&list[j], &list[i]);
		}
	}
}

int reduce_calls(struct table *table, size_t keep)
{
	size_t count = table->rows.count, rank = 0;
	__autofree struct candidate *list = calloc(count + 1, sizeof(*list));
	struct call *calls = (struct call *)table->rows.items;

	if (!list)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		list[i].call = calls[i];
		list[i].probe = dict_labels(table->dict, calls[i].labels)->value[LABEL_PROBE];
	}
	find_states(list, count);
	qsort(list, count, sizeof(*list), compare_ranks);
	table->rows.count = 0;
	for (size_t i = 0; i < count; i++) {
		const struct candidate *it = &list[i];

		rank = i && it[-1].probe == it->probe && it[-1].state == it->state ? rank + 1 : 0;
		if (it->state != CALL_SUPERSEDED &&
		    rank < (it->state == CALL_IN_FLIGHT ? MOST_IN_FLIGHT : keep))
			calls[table->rows.count++] = it->call;
	}
	return table->rows.count < count;
}
