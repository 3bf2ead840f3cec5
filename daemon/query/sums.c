/* Sums samples by label set and stack. */
#include "daemon/query/sums.h"

#include "daemon/query/filter.h"
#include "lib/hash.h"

/* A slot holds a row's number, from 1, and notes what its leaf says, which is slow to reach. */
#define LEAF_IN_KERNEL (1U << 30)
#define LEAF_UNKNOWN (1U << 31)
#define ROW_NUMBER (LEAF_IN_KERNEL - 1)

static uint32_t leaf_bits(const struct dict *dict, const struct sample *sample)
{
	uint32_t leaf = sample_leaf(dict, sample);

	if (!dict_frame(dict, leaf)->object)
		return LEAF_UNKNOWN;
	return dict_frame_is_kernel(dict, leaf) ? LEAF_IN_KERNEL : 0;
}

static inline uint32_t *find_slot(const struct sums *sums, uint32_t labels, uint32_t stack)
{
	size_t mask = sums->slot_count - 1, at = hash_u64((uint64_t)labels << 32 | stack) & mask;

	for (; sums->slots[at]; at = (at + 1) & mask) {
		const struct sample *row = &sums->rows.items[(sums->slots[at] & ROW_NUMBER) - 1];

		if (row->stack == stack && row->labels == labels)
			break;
	}
	return &sums->slots[at];
}

static int grow_slots(struct query *query, struct sums *sums)
{
	size_t count = MAX(2 * sums->slot_count, 64);

	query_charge(query, (count - sums->slot_count) * sizeof(*sums->slots));
	free(sums->slots);
	sums->slot_count = count;
	sums->slots = count <= ROW_NUMBER ? calloc(count, sizeof(*sums->slots)) : NULL;
	if (!sums->slots)
		return -ENOMEM;
	for (uint32_t i = 0; i < sums->rows.count; i++) {
		const struct sample *row = &sums->rows.items[i];

		*find_slot(sums, row->labels, row->stack) = (i + 1) | leaf_bits(query->dict, row);
	}
	return 0;
}

/* Gives every stack of the dictionary a slot. */
static int cover_stacks(struct query *query, struct sums *sums)
{
	size_t count = intern_count(&query->dict->stacks);
	uint32_t *slots;

	if (count <= sums->slot_count)
		return 0;
	count += count / 4;
	slots = count <= ROW_NUMBER ? calloc(count, sizeof(*slots)) : NULL;
	if (!slots)
		return -ENOMEM;
	vec_foreach(row, &sums->rows)
		slots[row->stack] = sums->slots[row->stack];
	query_charge(query, (count - sums->slot_count) * sizeof(*slots));
	free(sums->slots);
	sums->slots = slots;
	sums->slot_count = count;
	return 0;
}

static inline int add_sample(struct query *query, struct sums *sums, uint32_t *slot,
			     uint32_t labels, const struct sample *sample)
{
	struct sample *row;

	if (!*slot) {
		if (vec_push(&sums->rows,
			     (struct sample){ .labels = labels, .stack = sample->stack }) < 0)
			return -ENOMEM;
		*slot = (uint32_t)sums->rows.count | leaf_bits(query->dict, sample);
		query_charge(query, sizeof(*row));
	}
	row = &sums->rows.items[(*slot & ROW_NUMBER) - 1];
	row->count += sample->count;
	row->value += sample->value;
	row->max = MAX(row->max, sample->max);
	sums->count += sample->count;
	sums->ns += sample->value;
	if ((*slot & LEAF_IN_KERNEL) || ((*slot & LEAF_UNKNOWN) && query_in_kernel(query, sample)))
		sums->kernel_ns += sample->value;
	return 0;
}

int sums_add(struct query *query, struct sums *sums, const struct interval *interval,
	     enum signal_kind signal, label_mask labels)
{
	bool all = signal != SIGNAL_WAITS && !json_object_size(filter_json(query->filter));

	if (!labels && cover_stacks(query, sums) < 0)
		return -ENOMEM;
	vec_foreach(sample, &interval->samples[signal]) {
		uint32_t kept = 0, *slot;

		sums->all_ns += sample->value;
		if (!all && !query_match_sample(query, signal, sample))
			continue;
		if (labels) {
			if (2 * sums->rows.count >= sums->slot_count && grow_slots(query, sums) < 0)
				return -ENOMEM;
			kept = query_keep_labels(query, sample->labels, labels);
			slot = find_slot(sums, kept, sample->stack);
		} else {
			slot = &sums->slots[sample->stack];
		}
		if (add_sample(query, sums, slot, kept, sample) < 0)
			return -ENOMEM;
	}
	return 0;
}

struct summing {
	struct query *query;
	struct sums *sums;
	enum signal_kind signal;
	label_mask labels;
};

static int add_interval(void *data, const struct interval *interval)
{
	const struct summing *it = data;

	return sums_add(it->query, it->sums, interval, it->signal, it->labels);
}

int sums_scan(struct query *query, struct sums *sums, enum signal_kind signal, label_mask labels,
	      enum detail detail, struct error *error)
{
	struct summing summing = { query, sums, signal, labels };
	struct scan scan = {
		.parts = PART_SAMPLES(signal),
		.detail = detail,
		.labels = labels,
		.each = add_interval,
		.data = &summing,
	};

	return query_scan(query, &scan, error);
}

void sums_clear(struct query *query, struct sums *sums)
{
	query->limits->charged -=
		sums->rows.count * sizeof(struct sample) + sums->slot_count * sizeof(*sums->slots);
	sums_free(sums);
}

void sums_free(struct sums *sums)
{
	vec_free(&sums->rows);
	free(sums->slots);
	*sums = (struct sums){ 0 };
}

int sums_put_totals(struct query *query, const struct sums *sums, json_t *reply)
{
	if (!sums->count && !sums->ns)
		query_explain_empty(query, signals[query->signal].noun);
	if (json_put(reply, "signal", json_string(signal_name(query->signal))) < 0 ||
	    json_put(reply, "samples", json_integer((json_int_t)sums->count)) < 0)
		return -ENOMEM;
	return json_put(reply, "total_ns", json_integer((json_int_t)sums->ns));
}
