#include "daemon/store/reduce_events.h"

/* Like events up to this many keep their own rows. */
#define FEW_EVENTS 8

/* What events must share to be summed. */
struct likeness {
	uint32_t kind, labels, detail;
};

struct like_events {
	size_t count;
	struct event first; /* Of those past the few. */
};

static int compare_times(const void *a, const void *b)
{
	return COMPARE(((const struct event *)a)->time_ns, ((const struct event *)b)->time_ns);
}

/* Sums the events of each of `kinds` that agree in the labels `kept`, but for the first few. */
static int sum_like_events(struct table *table, uint32_t kinds, label_mask kept)
{
	__cleanup(vec_free) VEC(struct like_events) groups = { 0 };
	__cleanup(intern_free) struct intern keys = { 0 };

	qsort(table->rows.items, table->rows.count, table->layout.row_size, compare_times);
	for (size_t row = 0; row < table->rows.count; row++) {
		struct event *event = table_row(table, row);
		struct labels labels = *dict_labels(table->dict, event->labels);
		struct like_events *group;
		struct likeness key;
		int64_t id;

		if (!(kinds & EVENT_BIT(event->kind)))
			continue;
		for (int label = 0; label < LABEL_COUNT; label++)
			labels.value[label] = kept & LABEL_BIT(label) ? labels.value[label] : 0;
		key = (struct likeness){ event->kind, dict_add_labels(table->dict, &labels),
					 kept ? event->detail : 0 };
		id = intern_add(&keys, &key, sizeof(key));
		while (id >= 0 && groups.count <= (size_t)id)
			if (vec_push(&groups, (struct like_events){ 0 }) < 0)
				return -ENOMEM;
		if (id < 0)
			return -ENOMEM;
		group = &groups.items[id];
		if (group->count++ == FEW_EVENTS)
			group->first = *event;
		if (group->count <= FEW_EVENTS)
			continue;
		table->dropped.labels |=
			labels_in_use(dict_labels(table->dict, event->labels)) & ~kept;
		event->labels = key.labels;
		event->detail = key.detail;
		event->stack = kept ? group->first.stack : 0;
		event->time_ns = group->first.time_ns;
	}
	return table->dict->failed ? -ENOMEM : table_merge_rows(table);
}

int reduce_events(struct table *table, size_t limit)
{
	int r = sum_like_events(table, ~0U,
				LABEL_BIT(LABEL_COMM) | LABEL_BIT(LABEL_CGROUP) |
					LABEL_BIT(LABEL_UNIT) | LABEL_BIT(LABEL_CONTAINER));

	/* Thousands of different units came and went. They lose their names before other events. */
	if (r == 0 && table->rows.count > limit)
		r = sum_like_events(table, EVENT_BIT(EVENT_UNIT_START) | EVENT_BIT(EVENT_UNIT_STOP),
				    0);
	if (r == 0 && table->rows.count > limit)
		r = sum_like_events(table, ~0U, 0);
	return r < 0 ? r : 1;
}
