#include "daemon/recent/merge.h"

#include "lib/u64map.h"

enum id_kind {
	ID_LABELS,
	ID_OBJECT,
	ID_FRAME,
	ID_STACK,
	ID_LEAF,
};

struct merger {
	const struct dict *from;
	struct interval *to;
	const struct merge_options *options;
	struct u64map ids;  /* The new id for an old one, by kind. */
	struct u64map rows; /* The index of a row in the table at hand, by its key. */
};

static uint32_t copy_string(struct merger *merger, uint32_t id)
{
	return id ? dict_add_string(merger->to->dict, dict_string(merger->from, id)) : 0;
}

/* Returns `copy(id)`, which is worked out only once. Id 0 means the same in every dictionary. */
static uint32_t translate(struct merger *merger, enum id_kind kind, uint32_t id,
			  uint32_t (*copy)(struct merger *merger, uint32_t id))
{
	uint64_t key = (uint64_t)kind << 32 | id, *known = u64map_find(&merger->ids, key);

	if (known || !id)
		return known ? (uint32_t)*known : 0;
	id = copy(merger, id);
	u64map_set(&merger->ids, key, id);
	return id;
}

static uint32_t copy_labels(struct merger *merger, uint32_t id)
{
	struct labels labels = *dict_labels(merger->from, id);

	for (int label = 0; label < LABEL_COUNT; label++)
		labels.value[label] = copy_string(merger, labels.value[label]);
	return dict_add_labels(merger->to->dict, &labels);
}

/* A later sighting of an object knows better why its frames lack names, so it replaces the first.
 */
static uint32_t copy_object(struct merger *merger, uint32_t id)
{
	struct object object = *dict_object(merger->from, id);

	object.key = copy_string(merger, object.key);
	object.name = copy_string(merger, object.name);
	object.path = copy_string(merger, object.path);
	object.build_id = copy_string(merger, object.build_id);
	object.problem = copy_string(merger, object.problem);
	id = dict_add_object(merger->to->dict, &object);
	if (id)
		*dict_object(merger->to->dict, id) = object;
	return id;
}

static uint32_t copy_frame(struct merger *merger, uint32_t id)
{
	struct frame frame = *dict_frame(merger->from, id);

	frame.object = translate(merger, ID_OBJECT, frame.object, copy_object);
	frame.symbol = copy_string(merger, frame.symbol);
	frame.language = copy_string(merger, frame.language);
	frame.file = copy_string(merger, frame.file);
	if (frame.symbol && merger->options->detail != DETAIL_OFFSETS)
		frame.offset = frame.start;
	return dict_add_named_frame(merger->to->dict, frame);
}

static uint32_t copy_stack(struct merger *merger, uint32_t id)
{
	uint32_t frames[STORE_MAX_DEPTH];
	size_t depth;
	const uint32_t *old = dict_stack(merger->from, id, &depth);

	depth = MIN(depth, STORE_MAX_DEPTH);
	for (size_t i = 0; i < depth; i++)
		frames[i] = translate(merger, ID_FRAME, old[i], copy_frame);
	return dict_add_stack(merger->to->dict, frames, depth);
}

static uint32_t copy_leaf(struct merger *merger, uint32_t id)
{
	size_t depth;
	uint32_t leaf =
		translate(merger, ID_FRAME, dict_stack(merger->from, id, &depth)[0], copy_frame);

	return dict_add_stack(merger->to->dict, &leaf, 1);
}

static uint32_t labels_of(struct merger *merger, uint32_t id)
{
	return translate(merger, ID_LABELS, id, copy_labels);
}

static uint32_t stack_of(struct merger *merger, uint32_t id)
{
	return merger->options->detail == DETAIL_LEAF ? translate(merger, ID_LEAF, id, copy_leaf)
						      : translate(merger, ID_STACK, id, copy_stack);
}

/* The row of `table` for a key, which is added, zeroed, if it is new. NULL: out of memory. */
#define ROW_FOR(merger, table, high, low)                                                          \
	({                                                                                         \
		uint64_t *place_ = u64map_slot(&(merger)->rows, (uint64_t)(high) << 32 | (low));   \
		if (place_ && !*place_ &&                                                          \
		    vec_push(table, (__typeof__(*(table)->items)){ 0 }) == 0)                      \
			*place_ = (table)->count;                                                  \
		(merger)->to->dict->failed |= !place_ || !*place_;                                 \
		(place_ && *place_) ? &(table)->items[*place_ - 1] : NULL;                         \
	})

/* Adds up one table of samples, which lies `offset` bytes into each interval. */
static void merge_samples(struct merger *merger, const struct interval *from, size_t count,
			  size_t offset)
{
	__typeof__(&merger->to->events) table = (void *)((char *)merger->to + offset);

	for (size_t i = 0; i < count; i++) {
		vec_foreach(old, (__typeof__(&from->events))((const char *)&from[i] + offset)) {
			uint32_t labels = labels_of(merger, old->labels);
			uint32_t stack = stack_of(merger, old->stack);
			struct sample *row = ROW_FOR(merger, table, labels, stack);

			if (row)
				*row = (struct sample){ labels, stack, row->count + old->count,
							row->value + old->value,
							MAX(row->max, old->max) };
		}
	}
	u64map_free(&merger->rows);
}

static void merge_timings(struct merger *merger, const struct interval *from, size_t count,
			  size_t offset)
{
	__typeof__(&merger->to->timings) table = (void *)((char *)merger->to + offset);

	for (size_t i = 0; i < count; i++) {
		vec_foreach(old, (__typeof__(&from->timings))((const char *)&from[i] + offset)) {
			uint32_t labels = labels_of(merger, old->labels);
			struct timing *row = ROW_FOR(merger, table, labels, old->bucket);

			if (!row)
				continue;
			row->labels = labels;
			row->bucket = old->bucket;
			row->count += old->count;
			row->sum_ns += old->sum_ns;
			row->max_ns = MAX(row->max_ns, old->max_ns);
			row->split_ns += old->split_ns;
			row->on_cpu_ns += old->on_cpu_ns;
			row->run_queue_ns += old->run_queue_ns;
		}
	}
	u64map_free(&merger->rows);
}

static void merge_accounts(struct merger *merger, const struct interval *from, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		vec_foreach(old, &from[i].accounts) {
			uint32_t labels = labels_of(merger, old->labels);
			struct account *row = ROW_FOR(merger, &merger->to->accounts, 0, labels);

			if (!row)
				continue;
			row->labels = labels;
			row->present |= old->present;
			for (int field = 0; field < ACCOUNT_FIELD_COUNT; field++)
				row->value[field] =
					ACCOUNT_LEVELS >> field & 1
						? MAX(row->value[field], old->value[field])
						: row->value[field] + old->value[field];
		}
	}
	u64map_free(&merger->rows);
}

static int slowest_first(const void *a, const void *b)
{
	return COMPARE(((const struct call *)b)->duration_ns,
		       ((const struct call *)a)->duration_ns);
}

/* Keeps the slowest calls that ended, and those that were in flight at the very end. */
static void merge_calls(struct merger *merger, const struct interval *from, size_t count)
{
	__cleanup(vec_free) VEC(struct call) calls = { 0 };
	struct dict *dict = merger->to->dict;

	for (size_t i = 0; i < count; i++)
		vec_foreach(call, &from[i].calls)
			if (!call->in_flight || i == count - 1)
				dict->failed |= vec_push(&calls, *call) < 0;
	vec_sort(&calls, slowest_first);
	vec_foreach(call, &calls) {
		uint32_t probe = dict_labels(merger->from, call->labels)->value[LABEL_PROBE];
		uint64_t *kept = u64map_slot(&merger->rows, probe);

		if (count > 1 && !call->in_flight && kept && (*kept)++ >= merger->options->slowest)
			continue;
		call->labels = labels_of(merger, call->labels);
		call->stack = translate(merger, ID_STACK, call->stack, copy_stack);
		call->detail = copy_string(merger, call->detail);
		dict->failed |= vec_push(&merger->to->calls, *call) < 0;
	}
	u64map_free(&merger->rows);
}

static void merge_machine_and_counters(struct merger *merger, const struct interval *from,
				       size_t count)
{
	const struct interval *last = &from[count - 1];
	struct interval *to = merger->to;

	to->start_ns = from->start_ns;
	to->end_ns = last->end_ns;
	to->machine = (struct machine){ .host = copy_string(merger, last->machine.host),
					.kernel = copy_string(merger, last->machine.kernel),
					.boot_id = copy_string(merger, last->machine.boot_id),
					.event = copy_string(merger, last->machine.event),
					.scope = copy_string(merger, last->machine.scope),
					.frequency = last->machine.frequency,
					.cpus = last->machine.cpus };
	for (; from <= last; from++) {
		to->duration_ns += from->duration_ns;
		for (int field = 0; field < MACHINE_FIELD_COUNT; field++)
			to->machine.value[field] += from->machine.value[field];
		vec_foreach(counter, &from->counters) {
			const char *name = dict_string(from->dict, counter->name);

			if (from == last || !streq(name, COUNTER_UNLISTED))
				interval_count(to, counter->kind,
					       dict_string(from->dict, counter->topic), name,
					       counter->value);
		}
	}
}

int intervals_merge(struct interval *to, const struct interval *from, size_t count,
		    const struct merge_options *options)
{
	struct merger merger = { from->dict, to, .options = options };

	merge_machine_and_counters(&merger, from, count);
	for (int signal = 0; signal < SIGNAL_COUNT; signal++)
		if (options->parts & PART_SAMPLES(signal))
			merge_samples(&merger, from, count,
				      offsetof(struct interval, samples[signal]));
	if (options->parts & PART_EVENTS)
		merge_samples(&merger, from, count, offsetof(struct interval, events));
	if (options->parts & PART_TIMINGS)
		merge_timings(&merger, from, count, offsetof(struct interval, timings));
	if (options->parts & PART_LOCK_TIMINGS)
		merge_timings(&merger, from, count, offsetof(struct interval, lock_timings));
	if (options->parts & PART_ACCOUNTS)
		merge_accounts(&merger, from, count);
	if (options->parts & PART_CALLS)
		merge_calls(&merger, from, count);
	u64map_free(&merger.ids);
	return to->dict->failed ? -ENOMEM : 0;
}
