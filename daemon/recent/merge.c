#include "daemon/recent/merge.h"

#include <inttypes.h>

#include "daemon/model/memory.h"
#include "daemon/store/leaf.h"
#include "daemon/store/reduce_calls.h"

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
	struct u64map ids; /* The new id for an old one, by kind. */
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

/* Replaces each "BUCKET@CALL" in a LABEL_DURING_BUCKETS by the bucket that the call has reached. */
static uint32_t settle_buckets(struct merger *merger, const char *text)
{
	char settled[128] = "", *end;

	for (size_t length = 0; *text && length < sizeof(settled); text = end + (*end != '\0')) {
		uint64_t bucket = strtoull(text, &end, 10), *latest = NULL;

		if (*end == '@')
			latest = u64map_find(merger->options->call_buckets,
					     strtoull(end + 1, &end, 16));
		length += (size_t)snprintf(settled + length, sizeof(settled) - length, "%s%" PRIu64,
					   length ? ";" : "", latest ? *latest : bucket);
	}
	return dict_add_string(merger->to->dict, settled);
}

static uint32_t copy_labels(struct merger *merger, uint32_t id)
{
	struct labels labels = *dict_labels(merger->from, id);

	for (int label = 0; label < LABEL_COUNT; label++)
		labels.value[label] =
			label == LABEL_DURING_BUCKETS && merger->options->call_buckets
				? settle_buckets(merger, dict_label(merger->from, id, label))
				: copy_string(merger, labels.value[label]);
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
	object.runtime = copy_string(merger, object.runtime);
	id = dict_add_object(merger->to->dict, &object);
	object.runtime = object.runtime ?: dict_object(merger->to->dict, id)->runtime;
	if (id)
		*dict_object(merger->to->dict, id) = object;
	return id;
}

static uint32_t copy_frame(struct merger *merger, uint32_t id)
{
	struct frame frame = *dict_frame(merger->from, id);

	frame.object = translate(merger, ID_OBJECT, frame.object, copy_object);
	frame.symbol = copy_string(merger, frame.symbol);
	if ((frame.symbol || frame.start) && merger->options->detail != DETAIL_OFFSETS)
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

static enum frame_role role_of(const void *dict, uint32_t frame)
{
	if (dict_frame_is_managed(dict, frame))
		return ROLE_MANAGED;
	return dict_frame_is_runtime(dict, frame) ? ROLE_RUNTIME : ROLE_NATIVE;
}

static uint32_t copy_leaf(struct merger *merger, uint32_t id)
{
	size_t depth;
	const uint32_t *frames = dict_stack(merger->from, id, &depth);
	struct leaf leaf = leaf_from_stack(frames, depth, role_of, merger->from);

	depth = MIN(leaf.depth, 2);
	for (size_t i = 0; i < depth; i++)
		leaf.frames[i] = translate(merger, ID_FRAME, leaf.frames[i], copy_frame);
	return dict_add_stack(merger->to->dict, leaf.frames, depth);
}

static void translate_row(struct merger *merger, const struct table *table, void *row)
{
	bool leaf = merger->options->detail == DETAIL_LEAF && table->kind != TABLE_CALLS;

	for (size_t i = 0; i < table->layout.field_count; i++) {
		const struct field *field = &table->layout.fields[i];
		uint32_t id = (uint32_t)field_get(field, row);

		if (field->type == FIELD_LABELS)
			field_set(field, row, translate(merger, ID_LABELS, id, copy_labels));
		else if (field->type == FIELD_STACK && leaf)
			field_set(field, row, translate(merger, ID_LEAF, id, copy_leaf));
		else if (field->type == FIELD_STACK)
			field_set(field, row, translate(merger, ID_STACK, id, copy_stack));
		else if (field->type == FIELD_STRING)
			field_set(field, row, copy_string(merger, id));
	}
}

/* Whether a row says how things stood at the end of its part, so that the next part replaces it. */
static bool is_state(const struct table *table, const void *row)
{
	if (table->kind == TABLE_CALLS)
		return ((const struct call *)row)->in_flight;
	return table->kind == TABLE_COUNTERS &&
	       streq(dict_string(table->dict, ((const struct counter *)row)->name),
		     COUNTER_UNLISTED);
}

static int merge_table(struct merger *merger, enum table_kind kind, const struct interval *from,
		       size_t count)
{
	__cleanup(table_release) struct table sum = table_empty(kind, merger->to->dict);
	int r = 0;

	for (size_t i = 0; i < count; i++) {
		struct table part = table_empty(kind, from->dict);

		table_borrow(&part, &from[i]);
		for (size_t row = 0; row < part.rows.count; row++) {
			if (i < count - 1 && is_state(&part, table_row(&part, row)))
				continue;
			if (table_grow(&sum, 1) < 0)
				return -ENOMEM;
			translate_row(merger, &sum,
				      memcpy(table_row(&sum, sum.rows.count - 1),
					     table_row(&part, row), sum.layout.row_size));
		}
	}
	if (count > 1)
		r = kind == TABLE_CALLS ? reduce_calls(&sum, merger->options->slowest)
					: table_merge_rows(&sum);
	/* The room that is left over would count against the limit on memory. */
	if (sum.rows.count) {
		sum.rows.items = realloc(sum.rows.items, sum.rows.count * sum.layout.row_size)
					 ?: sum.rows.items;
		sum.rows.capacity = sum.rows.count;
	}
	table_lend(&sum, merger->to);
	if (kind != TABLE_MACHINE) /* The interval has taken the rows over. */
		sum.rows.items = NULL;
	return MIN(r, 0);
}

int intervals_merge(struct interval *to, const struct interval *from, size_t count,
		    const struct merge_options *options)
{
	table_mask tables = options->parts | TABLE_BIT(TABLE_MACHINE) | TABLE_BIT(TABLE_COUNTERS);
	struct merger merger = { from->dict, to, .options = options };
	int r = 0;

	to->start_ns = from->start_ns;
	to->end_ns = from[count - 1].end_ns;
	for (size_t i = 0; i < count; i++)
		to->duration_ns += from[i].duration_ns;
	for (enum table_kind kind = 0; r == 0 && kind < TABLE_COUNT; kind++)
		if (tables & TABLE_BIT(kind))
			r = merge_table(&merger, kind, from, count);
	/* Memory that one part gained and a later one gave back would not show had nobody asked. */
	if (r == 0 && count > 1)
		r = memory_net(to);
	u64map_free(&merger.ids);
	return to->dict->failed ? -ENOMEM : r;
}
