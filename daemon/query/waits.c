/* Ranks waits by their cause, and within each cause by process name and stack. */
#include "daemon/query/waits.h"

#include "daemon/query/groups.h"

#define KEY_LABELS                                                                                 \
	(LABEL_BIT(LABEL_PID) | LABEL_BIT(LABEL_COMM) | LABEL_BIT(LABEL_THREAD) |                  \
	 LABEL_BIT(LABEL_UID) | LABEL_BIT(LABEL_CGROUP) | LABEL_BIT(LABEL_UNIT) |                  \
	 LABEL_BIT(LABEL_CONTAINER) | LABEL_BIT(LABEL_DURING) | LABEL_BIT(LABEL_LOCK))
#define ROW_LABELS                                                                                 \
	(LABEL_BIT(LABEL_CAUSE) | LABEL_BIT(LABEL_STATE) | LABEL_BIT(LABEL_TYPE) |                 \
	 LABEL_BIT(LABEL_IDLE))

struct cause {
	uint32_t name;
	uint64_t count, ns, idle_ns;
	size_t stacks;
};

struct waits {
	struct query *query;
	label_mask labels;
	struct sums sums;
	VEC(struct cause) causes;
};

static void waits_free(struct waits *waits)
{
	sums_free(&waits->sums);
	vec_free(&waits->causes);
}

static int compare_samples(const void *left, const void *right)
{
	const struct sample *a = left, *b = right;

	return COMPARE(b->value, a->value) ?: COMPARE(a->labels, b->labels) ?: COMPARE(a->stack, b->stack);
}

static int compare_causes(const void *left, const void *right)
{
	const struct cause *a = left, *b = right;

	return COMPARE(b->ns, a->ns) ?: COMPARE(a->name, b->name);
}

static int rank_causes(struct waits *waits)
{
	__cleanup(u64map_free) struct u64map places = { 0 };

	vec_foreach(row, &waits->sums.rows) {
		const uint32_t *label = dict_labels(waits->query->dict, row->labels)->value;
		uint64_t *place = u64map_slot(&places, label[LABEL_CAUSE]);
		struct cause *cause;

		if (!place ||
		    (!*place &&
		     vec_push(&waits->causes, (struct cause){ .name = label[LABEL_CAUSE] }) < 0))
			return -ENOMEM;
		*place = *place ?: waits->causes.count;
		cause = &waits->causes.items[*place - 1];
		cause->count += row->count;
		cause->ns += row->value;
		cause->idle_ns += label[LABEL_IDLE] ? row->value : 0;
		cause->stacks++;
	}
	vec_sort(&waits->causes, compare_causes);
	vec_sort(&waits->sums.rows, compare_samples);
	return 0;
}

static json_t *amount_json(const struct waits *waits, uint64_t count, uint64_t ns)
{
	return json_pack("{sI sI sf sf}", "samples", (json_int_t)count, "wait_ns", (json_int_t)ns,
			 "percent", percent_of(ns, waits->sums.ns), "threads",
			 percent_of(ns, waits->query->seen.observed_ns) / 100);
}

static int put_stacks(const struct waits *waits, const struct cause *cause, json_t *row)
{
	size_t limit = query_row_limit(waits->query, cause->stacks);
	struct dict *dict = waits->query->dict;
	json_auto_t *stacks = json_array();

	vec_foreach(sample, &waits->sums.rows) {
		const uint32_t *label = dict_labels(dict, sample->labels)->value;
		json_t *stack;

		if (json_array_size(stacks) == limit)
			break;
		if (label[LABEL_CAUSE] != cause->name)
			continue;
		stack = amount_json(waits, sample->count, sample->value);
		if (json_push(stacks, stack) < 0 ||
		    query_put_labels(waits->query, sample->labels, waits->labels, stack) < 0 ||
		    json_put(stack, "idle", json_boolean(label[LABEL_IDLE])) < 0 ||
		    put_frames(stack, dict, sample->stack) < 0)
			return -ENOMEM;
	}
	return json_put(row, "stacks", TAKE(stacks));
}

static int put_causes(const struct waits *waits, json_t *reply, struct error *error)
{
	json_auto_t *rows = json_array();

	vec_foreach(cause, &waits->causes) {
		json_t *row = amount_json(waits, cause->count, cause->ns);
		int result = json_push(rows, row) ?:
			     json_put(row, "cause", json_string(dict_string(waits->query->dict, cause->name))) ?:
			     json_put(row, "idle_ns", json_integer((json_int_t)cause->idle_ns)) ?:
			     json_put(row, "total_stacks", json_integer((json_int_t)cause->stacks)) ?:
			     put_stacks(waits, cause, row) ?: query_check(waits->query, error);

		if (result < 0)
			return result;
	}
	return json_put(reply, "rows", TAKE(rows));
}

int query_waits(struct query *query, json_t **ret, struct error *error)
{
	__cleanup(waits_free) struct waits waits = { .query = query };
	json_auto_t *reply = json_object();
	int result = query_label_list(query, "by", KEY_LABELS, &waits.labels, error);

	if (result < 0)
		return result;
	if (!waits.labels || waits.labels & LABEL_BIT(LABEL_PID))
		waits.labels |= LABEL_BIT(LABEL_COMM);
	waits.labels |= ROW_LABELS;
	query->signal = SIGNAL_WAITS;
	result = sums_scan(query, &waits.sums, SIGNAL_WAITS, waits.labels, DETAIL_FUNCTIONS, error) ?:
		 rank_causes(&waits) ?: put_causes(&waits, reply, error) ?: sums_put_totals(query, &waits.sums, reply);
	if (result < 0)
		return result;
	*ret = TAKE(reply);
	return 0;
}
