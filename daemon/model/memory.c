#include "daemon/model/memory.h"

const char *const memory_row_states[] = {
	[MEMORY_GAINED] = "",
	[MEMORY_RELEASED] = "released",
	[MEMORY_ENDED] = "ended",
};

enum memory_row memory_row_of(const struct dict *dict, const struct sample *sample)
{
	const char *state = dict_label(dict, sample->labels, LABEL_STATE);

	if (!*state)
		return MEMORY_GAINED;
	return streq(state, memory_row_states[MEMORY_ENDED]) ? MEMORY_ENDED : MEMORY_RELEASED;
}

void memory_cancel(struct sample *sample, uint64_t *bytes)
{
	uint64_t taken = MIN(sample->value, *bytes), left = sample->value - taken;

	if (taken)
		sample->count =
			(uint64_t)(((unsigned __int128)sample->count * left + sample->value - 1) /
				   sample->value);
	sample->value = left;
	*bytes -= taken;
}

/* The same for a gain and for its release. */
static uint64_t key_of(struct dict *dict, const struct sample *sample)
{
	struct labels labels = *dict_labels(dict, sample->labels);

	labels.value[LABEL_STATE] = 0;
	return ((uint64_t)dict_add_labels(dict, &labels) + 1) << 32 | sample->stack;
}

int memory_net(struct interval *interval)
{
	/* The bytes of the gains and of the releases, by key. */
	__cleanup(u64map_free) struct u64map gained = { 0 }, released = { 0 };
	__auto_type rows = &interval->samples[SIGNAL_MEMORY];
	struct dict *dict = interval->dict;
	size_t kept = 0;

	vec_foreach(row, rows) {
		enum memory_row kind = memory_row_of(dict, row);
		uint64_t *sum;

		if (kind == MEMORY_ENDED)
			continue;
		sum = u64map_slot(kind == MEMORY_GAINED ? &gained : &released, key_of(dict, row));
		if (!sum)
			return -ENOMEM;
		*sum += row->value;
	}
	vec_foreach(row, rows) {
		enum memory_row kind = memory_row_of(dict, row);
		uint64_t *opposite =
			u64map_find(kind == MEMORY_GAINED ? &released : &gained, key_of(dict, row));

		if (opposite && kind != MEMORY_ENDED)
			memory_cancel(row, opposite);
		if (row->value)
			rows->items[kept++] = *row;
	}
	rows->count = kept;
	return dict->failed ? -ENOMEM : 0;
}
