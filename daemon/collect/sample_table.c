#include "daemon/collect/sample_table.h"

/* How many rows the daemon keeps for a full map. At a quarter of that it closes the interval. */
#define USUAL_SPILL_ROWS (32 * KIB)

static int on_spill(void *data, void *bytes, size_t size)
{
	const struct raw_sample *sample = bytes;
	struct sample_table *table = data;
	struct spilled_samples *spilled = &table->spilled[sample->side & 1];
	size_t limit = config_scale(collect_config(table->collect), USUAL_SPILL_ROWS);
	int64_t id = intern_find(&spilled->keys, &sample->key, sizeof(sample->key));

	if (id < 0 && spilled->sums.count < limit && vec_reserve(&spilled->sums, 1) == 0) {
		id = intern_add(&spilled->keys, &sample->key, sizeof(sample->key));
		if (id >= 0)
			spilled->sums.items[spilled->sums.count++] = (struct sample_sums){ 0 };
		if (spilled->sums.count == limit / 4)
			collect_drain_soon(table->collect);
	}
	if (id < 0) {
		spilled->lost++;
		return 0;
	}
	spilled->sums.items[id].count++;
	spilled->sums.items[id].weight += sample->weight;
	return 0;
}

void sample_table_read_spills(void *table)
{
	ring_buffer__consume(((struct sample_table *)table)->ring);
}

static void spilled_free(struct spilled_samples *spilled)
{
	intern_free(&spilled->keys);
	vec_free(&spilled->sums);
	spilled->lost = 0;
}

struct draining {
	struct sample_table *table;
	struct interval *interval;
	uint64_t count, without_stack;
	int result;
};

static void add_sample(struct draining *draining, const struct sample_key *key,
		       const struct sample_sums *sums)
{
	struct sample_table *table = draining->table;
	struct interval *interval = draining->interval;
	bool known = true;
	struct sample sample = {
		.labels = collect_label_set(table->collect, interval, &key->labels, &key->mark),
		.stack = stacks_resolve(table->stacks, interval, key->stack, &known),
		.count = sums->count,
		.value = sums->weight,
	};

	draining->count += sums->count;
	draining->without_stack += known ? 0 : sums->count;
	table->finish(table->data, interval, key, &sample);
	if (vec_push(&interval->samples[table->signal], sample) < 0)
		draining->result = -ENOMEM;
}

static void drain_rows(struct draining *draining, uint32_t side)
{
	__cleanup(mapping_close) struct mapping mapping = { 0 };
	struct sample_table_state *state = draining->table->state;
	size_t count = MIN(state->rows_taken[side], state->row_count);
	struct sample_row *rows;

	draining->result = count ? mapping_open(&mapping, draining->table->rows) : 0;
	if (!mapping.data)
		return;
	rows = (struct sample_row *)mapping.data + (size_t)side * state->row_count;
	for (size_t i = 0; i < count; i++)
		add_sample(draining, &rows[i].key, &rows[i].sums);
	memset(rows, 0, count * sizeof(*rows));
	state->rows_taken[side] = 0;
}

int sample_table_drain(struct sample_table *table, uint32_t side, struct interval *interval)
{
	struct draining draining = { table, .interval = interval };
	struct spilled_samples *spilled = &table->spilled[side];
	const char *topic = signal_name(table->signal);

	drain_rows(&draining, side);
	sample_table_read_spills(table);
	for (size_t i = 0; i < spilled->sums.count; i++)
		add_sample(&draining, intern_data(&spilled->keys, i), &spilled->sums.items[i]);
	interval_count(interval, COUNTER_LOSS, topic, "map full", spilled->lost);
	spilled_free(spilled);
	if (draining.without_stack > draining.count / 100)
		interval_notice(
			interval, topic,
			"some samples show as [unknown] because their stacks were lost: profd was stopped, or new stacks came faster than its `memory` can hold them");
	return draining.result;
}

int sample_table_load(struct sample_table *table, struct bpf_object_skeleton *skeleton,
		      struct sample_table_state *state, struct error *error)
{
	const struct config *config = collect_config(table->collect);
	uint32_t rows = config->cpu.entries ?: stacks_per_cpu_size(config, KIB, 16 * KIB, 512);
	uint32_t ring_bytes = stacks_per_cpu_size(config, 64 * KIB, MIB, 64 * KIB);
	struct bpf_map *spills = bpf_object__find_map_by_name(*skeleton->obj, "sample_spills");
	int r;

	table->stacks = collect_state(table->collect, &stacks_collector, error);
	if (!table->stacks)
		return -ENOTSUP;
	table->rows = bpf_object__find_map_by_name(*skeleton->obj, "sample_rows");
	table->state = state; /* Loading maps the variables at the same address. */
	*state = (struct sample_table_state){ .row_count = rows, .wake_bytes = ring_bytes / 4 };
	bpf_map__set_max_entries(table->rows, 2 * rows);
	bpf_map__set_max_entries(bpf_object__find_map_by_name(*skeleton->obj, "sample_index"),
				 2 * rows);
	bpf_map__set_max_entries(spills, ring_bytes);
	r = maps_load(table->collect, skeleton, error);
	if (r < 0)
		return r;
	table->ring = ring_buffer__new(bpf_map__fd(spills), on_spill, table, NULL);
	return table->ring ? 0 : -errno;
}

void sample_table_done(struct sample_table *table)
{
	ring_buffer__free(table->ring);
	spilled_free(&table->spilled[0]);
	spilled_free(&table->spilled[1]);
}
