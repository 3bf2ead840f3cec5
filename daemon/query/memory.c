#include "daemon/query/memory.h"

#include "daemon/model/memory.h"

/* Every program takes about this much just to start. */
#define LEAST_GROWTH_BYTES MIB
/* That much at the usual period. In a storm of forks, one sample can make a tiny process 16 MB. */
#define LEAST_SAMPLES 4

/* The process that has a pid at this point of the scan. */
struct pid_owner {
	uint32_t pid, serial;
	size_t row; /* Counted from 1; 0 until it has one. */
};

struct gathering {
	struct query *query;
	struct memory_growth *growth;
	bool use_counts; /* The filter picks whole processes, so the kernel's counts apply. */
	TABLE(struct pid_owner) owners;
	uint32_t boot_id;
	/* The machine as it was at `first_ns`, and at the end of the window. */
	struct machine first, last;
	int64_t first_ns;
};

static struct pid_owner *owner_of(struct gathering *gathering, uint32_t labels)
{
	return table_find(gathering->query->pool, &gathering->owners,
			  dict_labels(gathering->query->dict, labels)->value[LABEL_PID]);
}

static struct memory_process *row_of(struct gathering *gathering, struct pid_owner *owner)
{
	__auto_type rows = &gathering->growth->processes;

	if (!owner->row && array_push(gathering->query->pool, rows,
				      (struct memory_process){ .pid = owner->pid }) == 0)
		owner->row = rows->count;
	return owner->row ? &rows->items[owner->row - 1] : NULL;
}

static int add_account(struct gathering *gathering, const struct process *account)
{
	struct pid_owner *owner = owner_of(gathering, account->labels);
	struct memory_process *process;

	if (!owner)
		return -ENOMEM;
	if (owner->serial && owner->serial != account->serial)
		owner->row = 0;
	owner->serial = account->serial;
	process = row_of(gathering, owner);
	if (!process)
		return -ENOMEM;
	process->labels = account->labels;
	process->counted = gathering->use_counts;
	/* Stored figures are untrusted, so the sum may wrap. */
	process->private_change =
		(int64_t)((uint64_t)process->private_change + (uint64_t)account->grown_bytes);
	process->ended |= account->value[PROCESS_EXITS] > 0;
	process->peak_rss_bytes =
		MAX(process->peak_rss_bytes, account->value[PROCESS_PEAK_RSS_BYTES]);
	process->rss_bytes = process_rss_bytes(account) ?: process->rss_bytes;
	return 0;
}

static int add_sample(struct gathering *gathering, const struct sample *sample)
{
	struct query *query = gathering->query;
	struct sample_key key = { query_keep_labels(query, sample->labels, LABEL_BIT(LABEL_TYPE)),
				  sample->stack };
	struct pid_owner *owner = owner_of(gathering, sample->labels);
	struct memory_process *process = owner ? row_of(gathering, owner) : NULL;
	struct sample *stack = process ? table_find(query->pool, &process->stacks, key) : NULL;

	if (!stack)
		return -ENOMEM;
	stack->count += sample->count;
	stack->value += sample->value;
	if (!owner->serial)
		process->labels = owner->pid ? sample->labels : 0;
	process->kept_bytes += sample->value;
	process->samples += sample->count;
	if (streq(dict_label(query->dict, key.labels, LABEL_TYPE), MEMORY_SHARED))
		process->shared_bytes += sample->value;
	gathering->growth->total.count += sample->count;
	gathering->growth->total.value += sample->value;
	return 0;
}

/* The process may be among those that have no account of their own. */
static void note_ending(struct gathering *gathering, const struct sample *sample)
{
	const struct pid_owner *owner =
		table_get(&gathering->owners,
			  dict_labels(gathering->query->dict, sample->labels)->value[LABEL_PID]);

	if (owner && owner->pid && owner->row)
		gathering->growth->processes.items[owner->row - 1].ended = true;
}

/* After a reboot, each pid is another process's. */
static void end_all(struct gathering *gathering)
{
	vec_foreach(process, &gathering->growth->processes)
		process->ended = true;
	vec_foreach(owner, &gathering->owners)
		*owner = (struct pid_owner){ .pid = owner->pid };
}

static bool has_memory_figures(const struct machine *machine)
{
	return machine_present(machine) & FIELD_BIT(MACHINE_MEMORY_TOTAL_BYTES);
}

static int add_interval(void *data, const struct interval *interval)
{
	struct gathering *gathering = data;
	struct query *query = gathering->query;

	if (interval->machine.boot_id != gathering->boot_id)
		end_all(gathering);
	gathering->boot_id = interval->machine.boot_id;
	vec_foreach(account, &interval->processes)
		if (account->pid && query_match_labels(query, account->labels) &&
		    add_account(gathering, account) < 0)
			return -ENOMEM;
	vec_foreach(sample, &interval->samples[SIGNAL_MEMORY])
		if (memory_row_of(query->dict, sample) == MEMORY_GAINED &&
		    query_match_sample(query, SIGNAL_MEMORY, sample) &&
		    add_sample(gathering, sample) < 0)
			return -ENOMEM;
	vec_foreach(sample, &interval->samples[SIGNAL_MEMORY])
		if (memory_row_of(query->dict, sample) == MEMORY_ENDED)
			note_ending(gathering, sample);
	if (!has_memory_figures(&interval->machine))
		return 0;
	gathering->last = interval->machine;
	if (!gathering->first_ns) {
		gathering->first = interval->machine;
		gathering->first_ns = interval->end_ns;
	}
	return 0;
}

/* Levels are read at the end of an interval, so those at a window's start are in the one before. */
static int take_levels_before(void *data, const struct interval *interval)
{
	struct gathering *gathering = data;

	if (interval->end_ns == gathering->query->seen.since_ns &&
	    has_memory_figures(&interval->machine)) {
		gathering->first = interval->machine;
		gathering->first_ns = interval->end_ns;
	}
	return 0;
}

static struct memory_share share_of_field(const struct gathering *gathering, const char *name,
					  enum machine_field field)
{
	uint64_t now = gathering->last.value[field];

	return (struct memory_share){ name, now, (int64_t)(now - gathering->first.value[field]) };
}

static int add_shares(struct gathering *gathering, struct error *error)
{
	static const struct {
		const char *name;
		enum machine_field field;
	} uses[] = {
		{ "private", MACHINE_ANON_BYTES },     { "shared", MACHINE_SHMEM_BYTES },
		{ "page_cache", MACHINE_CACHE_BYTES }, { "slab", MACHINE_SLAB_BYTES },
		{ "kernel", MACHINE_KERNEL_BYTES },    { "hugetlb", MACHINE_HUGETLB_BYTES },
		{ "free", MACHINE_FREE_BYTES },
	};
	struct memory_growth *growth = gathering->growth;
	struct query *query = gathering->query;
	struct scan before = { query->seen.since_ns - NS_PER_MS, query->seen.since_ns,
			       .each = take_levels_before, .data = gathering };
	int r = query_read(query, &before, error);
	struct memory_share other = share_of_field(gathering, "other", MACHINE_MEMORY_TOTAL_BYTES);

	for (size_t i = 0; r >= 0 && i < ARRAY_SIZE(uses); i++) {
		struct memory_share share = share_of_field(gathering, uses[i].name, uses[i].field);

		other.bytes -= MIN(share.bytes, other.bytes);
		other.change_bytes =
			(int64_t)((uint64_t)other.change_bytes - (uint64_t)share.change_bytes);
		if (uses[i].field == MACHINE_FREE_BYTES)
			r = array_push(query->pool, &growth->shares, other);
		if (r == 0)
			r = array_push(query->pool, &growth->shares, share);
	}
	if (gathering->last.value[MACHINE_SWAP_TOTAL_BYTES])
		growth->swap = share_of_field(gathering, "swap", MACHINE_SWAP_USED_BYTES);
	if (gathering->first_ns < query->seen.until_ns)
		growth->changes_since_ns = gathering->first_ns;
	return MIN(r, 0);
}

/* The kernel's count is read at each drain, so only samples see a process's last moments. */
static void settle_growth(struct memory_process *process)
{
	bool estimated = !process->ended || process->samples >= LEAST_SAMPLES;

	process->counted &= !process->ended || !estimated;
	if (process->counted)
		process->grown_bytes = (uint64_t)MAX(process->private_change, 0) +
				       (estimated ? process->shared_bytes : 0);
	else if (estimated)
		process->grown_bytes = process->kept_bytes;
}

static int compare_processes(const void *left, const void *right)
{
	const struct memory_process *a = left, *b = right;

	if (a->grown_bytes != b->grown_bytes)
		return COMPARE(b->grown_bytes, a->grown_bytes);
	return COMPARE(a->pid, b->pid);
}

static void rank(struct memory_growth *growth, const struct memory_request *request)
{
	vec_foreach(process, &growth->processes) {
		settle_growth(process);
		if (process->grown_bytes < LEAST_GROWTH_BYTES)
			continue;
		*(process->ended ? &growth->ended_bytes : &growth->grown_bytes) +=
			process->grown_bytes;
		growth->processes.items[growth->process_count++] = *process;
	}
	growth->processes.count = growth->process_count;
	vec_sort(&growth->processes, compare_processes);
	growth->processes.count = apply_limit(growth->process_count, request->limit);
	vec_foreach(process, &growth->processes) {
		vec_sort(&process->stacks, compare_samples);
		process->stack_count = process->stacks.count;
		process->stacks.count = apply_limit(process->stack_count, request->stack_limit);
	}
}

int query_memory(struct query *query, const struct memory_request *request,
		 struct memory_growth *growth, struct error *error)
{
	const struct filter *filter = &query->filter;
	struct gathering gathering = {
		query,
		growth,
		.use_counts = !filter->dso && !filter->kernel &&
			      !(query_filtered_labels(query) & ~PROCESS_LABELS),
	};
	struct scan scan = {
		.parts = PART_SAMPLES(SIGNAL_MEMORY) | PART_PROCESSES,
		.detail = DETAIL_FUNCTIONS,
		.labels = LABEL_BIT(LABEL_PID) | LABEL_BIT(LABEL_COMM),
		.each = add_interval,
		.data = &gathering,
	};
	int r;

	*growth = (struct memory_growth){ 0 };
	query->signal = SIGNAL_MEMORY;
	query->filter.endings = true;
	r = query_scan(query, &scan, error);
	query->filter.endings = false;
	if (r < 0)
		return r;
	rank(growth, request);
	return gathering.first_ns && !query_is_filtered(query) ? add_shares(&gathering, error) : 0;
}
