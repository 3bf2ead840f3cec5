#include "daemon/query/memory.h"

#include "daemon/model/memory.h"

struct gathering {
	struct query *query;
	struct memory_growth *growth;
};

static int add_sample(struct query *query, struct memory_growth *growth,
		      const struct sample *sample)
{
	struct sample_key key = { query_keep_labels(query, sample->labels, LABEL_BIT(LABEL_TYPE)),
				  sample->stack };
	struct memory_process *process =
		table_find(query->pool, &growth->processes,
			   dict_labels(query->dict, sample->labels)->value[LABEL_PID]);
	struct sample *stack = process ? table_find(query->pool, &process->stacks, key) : NULL;

	if (!stack)
		return -ENOMEM;
	stack->count += sample->count;
	stack->value += sample->value;
	process->labels = sample->labels;
	process->kept_bytes += sample->value;
	if (streq(dict_label(query->dict, key.labels, LABEL_TYPE), MEMORY_SHARED))
		process->shared_bytes += sample->value;
	growth->total.count += sample->count;
	growth->total.value += sample->value;
	return 0;
}

static int add_interval(void *data, const struct interval *interval)
{
	struct gathering *gathering = data;
	struct query *query = gathering->query;

	vec_foreach(sample, &interval->samples[SIGNAL_MEMORY])
		if (query_match_sample(query, SIGNAL_MEMORY, sample) &&
		    add_sample(query, gathering->growth, sample) < 0)
			return -ENOMEM;
	return 0;
}

static int compare_processes(const void *left, const void *right)
{
	const struct memory_process *a = left, *b = right;

	if (a->grown_bytes != b->grown_bytes)
		return COMPARE(b->grown_bytes, a->grown_bytes);
	return COMPARE(a->pid, b->pid);
}

int query_memory(struct query *query, const struct memory_request *request,
		 struct memory_growth *growth, struct error *error)
{
	struct gathering gathering = { query, growth };
	struct scan scan = {
		.parts = PART_SAMPLES(SIGNAL_MEMORY),
		.detail = DETAIL_FUNCTIONS,
		.labels = LABEL_BIT(LABEL_PID) | LABEL_BIT(LABEL_COMM),
		.each = add_interval,
		.data = &gathering,
	};
	int r;

	*growth = (struct memory_growth){ 0 };
	query->signal = SIGNAL_MEMORY;
	r = query_scan(query, &scan, error);
	if (r < 0)
		return r;
	vec_foreach(process, &growth->processes) {
		process->grown_bytes = process->kept_bytes;
		growth->grown_bytes += process->grown_bytes;
	}
	vec_sort(&growth->processes, compare_processes);
	growth->process_count = growth->processes.count;
	growth->processes.count = apply_limit(growth->process_count, request->limit);
	vec_foreach(process, &growth->processes) {
		vec_sort(&process->stacks, compare_samples);
		process->stack_count = process->stacks.count;
		process->stacks.count = apply_limit(process->stack_count, request->stack_limit);
	}
	return 0;
}
