#include "daemon/query/waits.h"

#define ROW_LABELS                                                                                 \
	(LABEL_BIT(LABEL_CAUSE) | LABEL_BIT(LABEL_STATE) | LABEL_BIT(LABEL_TYPE) |                 \
	 LABEL_BIT(LABEL_IDLE))

static int compare_causes(const void *left, const void *right)
{
	const struct waits_cause *a = left, *b = right;

	if (a->ns != b->ns)
		return COMPARE(b->ns, a->ns);
	return COMPARE(a->name, b->name);
}

int query_waits(struct query *query, label_mask keys, struct waits *waits, struct error *error)
{
	struct sums sums = { .query = query, .signal = SIGNAL_WAITS, .labels = keys | ROW_LABELS };
	int r;

	if (!keys || (keys & LABEL_BIT(LABEL_PID)))
		sums.labels |= LABEL_BIT(LABEL_COMM);
	query->signal = SIGNAL_WAITS;
	r = sums_scan(&sums, DETAIL_FUNCTIONS, error);
	if (r < 0)
		return r;
	*waits = (struct waits){ .total = sums.total, .labels = sums.labels };
	vec_sort(&sums.rows, compare_samples);
	vec_foreach(row, &sums.rows) {
		const uint32_t *label = dict_labels(query->dict, row->labels)->value;
		struct waits_cause *cause =
			table_find(query->pool, &waits->causes, label[LABEL_CAUSE]);

		if (!cause || array_push(query->pool, &cause->stacks, *row) < 0)
			return -ENOMEM;
		cause->count += row->count;
		cause->ns += row->value;
		cause->idle_ns += label[LABEL_IDLE] ? row->value : 0;
	}
	vec_sort(&waits->causes, compare_causes);
	sums_clear(&sums);
	return 0;
}
