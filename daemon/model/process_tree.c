#include "daemon/model/process_tree.h"

#include "lib/hash.h"
#include "lib/u64map.h"

uint32_t process_summed_serial(const struct dict *dict, uint32_t labels, uint32_t parent_serial)
{
	uint64_t hash = parent_serial;

	for (int label = 0; label < LABEL_COUNT; label++) {
		const char *text = dict_label(dict, labels, label);

		if (PROCESS_LABELS & LABEL_BIT(label))
			hash = hash_u64(hash) ^ hash_bytes(text, strlen(text));
	}
	return (uint32_t)hash;
}

struct rows {
	const struct process *first;
	size_t stride;
};

static const struct process *row_at(const struct rows *rows, size_t index)
{
	return (const struct process *)((const char *)rows->first + index * rows->stride);
}

/* The first processes of a boot start at the same time, and a summed row may with its parent. */
static int compare_starts(const void *left, const void *right, void *rows)
{
	const struct process *a = row_at(rows, *(const uint32_t *)left),
			     *b = row_at(rows, *(const uint32_t *)right);

	return a->started_ns != b->started_ns ? COMPARE(a->started_ns, b->started_ns)
					      : COMPARE(a->pid - 1, b->pid - 1);
}

/* The latest process with this pid, unless it had ended before the child started. */
static uint32_t find_ancestor(const struct rows *rows, const struct u64map *latest, uint32_t pid,
			      const struct process *child)
{
	const uint64_t *index = pid ? u64map_find(latest, pid) : NULL;
	const struct process *found = index ? row_at(rows, *index) : NULL;

	if (!found || (found->lifetime_ns && child->pid &&
		       found->lifetime_ns + NS_PER_MS <
			       (uint64_t)child->started_ns - (uint64_t)found->started_ns))
		return NO_PARENT;
	return (uint32_t)*index;
}

int process_tree_build(const struct process *rows, size_t count, size_t stride,
		       struct process_tree *ret)
{
	__cleanup(u64map_free) struct u64map latest = { 0 };
	struct rows all = { rows, stride };

	ret->parents = calloc(count + 1, sizeof(*ret->parents));
	ret->order = calloc(count + 1, sizeof(*ret->order));
	if (!ret->parents || !ret->order)
		return -ENOMEM;
	for (uint32_t index = 0; index < count; index++)
		ret->order[index] = index;
	qsort_r(ret->order, count, sizeof(*ret->order), compare_starts, &all);
	for (size_t i = 0; i < count; i++) {
		uint32_t index = ret->order[i];
		const struct process *row = row_at(&all, index);

		ret->parents[index] = find_ancestor(&all, &latest, row->parent_pid, row);
		if (ret->parents[index] == NO_PARENT)
			ret->parents[index] = find_ancestor(&all, &latest, row->ancestor_pid, row);
		if (row->pid && u64map_set(&latest, row->pid, index) < 0)
			return -ENOMEM;
	}
	return 0;
}

void process_tree_free(struct process_tree *tree)
{
	free(tree->parents);
	free(tree->order);
}
