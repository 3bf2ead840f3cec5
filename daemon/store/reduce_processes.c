#include "daemon/store/reduce_processes.h"

#include "daemon/model/process_tree.h"

/* So that a service that rests outlasts a storm of short processes. */
#define ALIVE_WEIGHT_NS (100 * NS_PER_MS)

static int compare_weights(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)right, *(const uint64_t *)left);
}

/* The weight that at most `kept` rows exceed, among those with a pid or among those without. */
static int find_threshold(const struct table *table, const uint64_t *weights, bool with_pid,
			  size_t kept, uint64_t *ret)
{
	__autofree uint64_t *sorted = calloc(table->rows.count + 1, sizeof(*sorted));
	size_t count = 0;

	if (!sorted)
		return -ENOMEM;
	for (size_t i = 0; i < table->rows.count; i++)
		if (!!((const struct process *)table_row(table, i))->pid == with_pid)
			sorted[count++] = weights[i];
	qsort(sorted, count, sizeof(*sorted), compare_weights);
	*ret = sorted[MIN(kept, count)];
	return 0;
}

/* Levels are dropped, since rows of different times will be merged into this one. */
static void make_summed(struct dict *dict, struct process *row, struct labels labels,
			const struct process *under)
{
	struct process summed = { .started_ns = row->started_ns,
				  .parent_pid = under ? under->pid : 0 };

	labels.value[LABEL_PID] = 0;
	summed.labels = dict_add_labels(dict, &labels);
	summed.serial = process_summed_serial(dict, summed.labels, under ? under->serial : 0);
	process_add(&summed, row);
	memset(summed.value + PROCESS_FIRST_LEVEL, 0,
	       (PROCESS_FIELD_COUNT - PROCESS_FIRST_LEVEL) * sizeof(*summed.value));
	*row = summed;
}

/* A process weighs more than any below it, so the ancestors of one that is kept are kept too. */
static void weigh(const struct process *rows, size_t count, const struct process_tree *tree,
		  uint64_t *weights)
{
	for (size_t i = count; i-- > 0;) {
		uint32_t index = tree->order[i], parent = tree->parents[index];
		const struct process *row = &rows[index];

		weights[index] += process_weight(row) + 1 +
				  (row->pid && !row->lifetime_ns ? ALIVE_WEIGHT_NS : 0);
		if (parent != NO_PARENT)
			weights[parent] += weights[index];
	}
}

enum step {
	SUM_PROCESSES,
	DROP_NAMES, /* Of the lightest summed rows. */
};

static int reduce_step(struct table *table, enum step step, size_t kept)
{
	__cleanup(process_tree_free) struct process_tree tree = { 0 };
	struct process *rows = table_row(table, 0);
	size_t count = table->rows.count;
	__autofree uint64_t *weights = calloc(count, sizeof(*weights));
	uint32_t other = dict_frame(table->dict, FRAME_OTHER)->symbol;
	uint64_t threshold;

	if (!weights || process_tree_build(rows, count, sizeof(*rows), &tree) < 0)
		return -ENOMEM;
	weigh(rows, count, &tree, weights);
	if (find_threshold(table, weights, step == SUM_PROCESSES, kept, &threshold) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		uint32_t index = tree.order[i], *parent = &tree.parents[index];
		bool is_light = weights[index] <= threshold;
		struct process *row = &rows[index];
		struct labels labels = *dict_labels(table->dict, row->labels);
		const struct process *under;

		if (*parent != NO_PARENT && !rows[*parent].pid)
			*parent = tree.parents[*parent];
		under = *parent == NO_PARENT ? NULL : &rows[*parent];
		if (row->pid && (step != SUM_PROCESSES || !is_light))
			continue;
		if (step == DROP_NAMES && is_light) {
			labels = under ? *dict_labels(table->dict, under->labels)
				       : (struct labels){ 0 };
			labels.value[LABEL_PARENT] = labels.value[LABEL_COMMAND];
			labels.value[LABEL_COMM] = labels.value[LABEL_COMMAND] = other;
		}
		make_summed(table->dict, row, labels, under);
	}
	return table->dict->failed ? -ENOMEM : table_merge_rows(table);
}

int reduce_processes(struct table *table, size_t limit)
{
	int r = reduce_step(table, SUM_PROCESSES, limit * 3 / 4);

	/* In the end each process that is kept can have one row of [other] below it. */
	if (r == 0 && table->rows.count > limit)
		r = reduce_step(table, SUM_PROCESSES, limit / 3);
	if (r == 0 && table->rows.count > limit)
		r = reduce_step(table, DROP_NAMES, limit / 4);
	return r < 0 ? r : 1;
}
