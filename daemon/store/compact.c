#include "daemon/store/compact.h"

struct mover {
	const struct dict *from;
	struct dict *to;
	uint32_t *frames, *label_sets; /* New ids by old ones; 0 until they are moved. */
};

static uint32_t move_string(const struct mover *mover, uint32_t id)
{
	return id ? dict_add_string(mover->to, dict_string(mover->from, id)) : 0;
}

static uint32_t move_labels(const struct mover *mover, uint32_t id)
{
	if (!mover->label_sets[id]) {
		struct labels labels = *dict_labels(mover->from, id);

		for (int label = 0; label < LABEL_COUNT; label++)
			labels.value[label] = move_string(mover, labels.value[label]);
		mover->label_sets[id] = dict_add_labels(mover->to, &labels);
	}
	return mover->label_sets[id];
}

static uint32_t move_stack(const struct mover *mover, uint32_t id)
{
	uint32_t moved[STORE_MAX_DEPTH];
	size_t depth;
	const uint32_t *frames = dict_stack(mover->from, id, &depth);

	for (size_t i = 0; i < depth; i++) {
		if (!mover->frames[frames[i]])
			mover->frames[frames[i]] =
				dict_add_frame(mover->to, dict_frame(mover->from, frames[i]));
		moved[i] = mover->frames[frames[i]];
	}
	return dict_add_stack(mover->to, moved, depth);
}

int table_compact(struct table *table)
{
	static uint32_t (*const movers[])(const struct mover *, uint32_t) = {
		[FIELD_LABELS] = move_labels,
		[FIELD_STACK] = move_stack,
		[FIELD_STRING] = move_string,
	};
	__autofree uint32_t *frames = calloc(table->dict->frames.count, sizeof(*frames));
	__autofree uint32_t *sets = calloc(intern_count(&table->dict->label_sets), sizeof(*sets));
	__cleanup(dict_freep) struct dict *dict = dict_new();
	struct mover mover = { table->dict, dict, frames, sets };

	if (!frames || !sets || !dict)
		return -ENOMEM;
	for (size_t i = 0; i < table->layout.field_count; i++) {
		const struct field *field = &table->layout.fields[i];

		for (size_t n = 0; field->type < ARRAY_SIZE(movers) && n < table->rows.count; n++) {
			void *row = table_row(table, n);

			field_set(field, row, movers[field->type](&mover, field_get(field, row)));
		}
	}
	dict_free(table->dict);
	table->dict = TAKE(dict);
	return table->dict->failed ? -ENOMEM : 0;
}
