#include "daemon/collect/processes/records.h"

static struct tracked *find(const struct process_table *table, const struct process_header *header)
{
	struct tracked *process = process_table_find(table, header->pid);

	return process && process->start_ns == header->start_ns ? process : NULL;
}

/* Totals can be read too low but never too high, so only a rise counts. */
static void add_totals(struct tracked *process, const struct process_totals *totals)
{
	uint64_t ticks_ns = totals->user_ticks_ns + totals->kernel_ticks_ns, added[PROCESS_FORKS];
	const uint64_t now[PROCESS_FORKS] = {
		[PROCESS_CPU_NS] = totals->cpu_ns,
		[PROCESS_KERNEL_NS] = (uint64_t)((unsigned __int128)totals->cpu_ns *
						 totals->kernel_ticks_ns / MAX(ticks_ns, 1)),
		[PROCESS_READ_BYTES] = totals->read_bytes,
		[PROCESS_WRITTEN_BYTES] = totals->written_bytes,
		[PROCESS_MINOR_FAULTS] = totals->minor_faults,
		[PROCESS_MAJOR_FAULTS] = totals->major_faults,
	};
	uint64_t *value = process->row.value;

	for (size_t field = 0; field < PROCESS_FORKS; field++) {
		added[field] = now[field] - MIN(now[field], process->counted[field]);
		if (field == PROCESS_KERNEL_NS)
			added[field] = MIN(added[field], added[PROCESS_CPU_NS]);
		process->counted[field] += added[field];
		value[field] += added[field];
	}
	value[PROCESS_PEAK_RSS_BYTES] =
		MAX(value[PROCESS_PEAK_RSS_BYTES], totals->peak_pages * getpagesize());
}

/*
 * Adds the totals of a process that may be unknown. What one used before profd started, or long
 * before it was moved into the observed cgroup, belongs to no interval: then `ret_older` is set.
 */
static struct tracked *count_totals(struct process_table *table, const struct totals_record *record,
				    bool *ret_older)
{
	struct tracked *process = find(table, &record->header);

	*ret_older =
		(!process || process->uncounted) && record->header.start_ns < table->whole_since_ns;
	process = process ?: process_table_insert(table, &record->header);
	if (!process)
		return NULL;
	process->uncounted = false;
	add_totals(process, &record->totals);
	if (*ret_older)
		memset(process->row.value, 0, sizeof(process->counted));
	return process;
}

static void on_fork(struct process_table *table, const struct fork_record *record)
{
	const struct process_header *header = &record->header;
	/* A pass may have met it first. */
	struct tracked *child = find(table, header), *parent;

	child = child ?: process_table_insert(table, header);
	parent = process_table_find(table, header->parent_pid);
	if (parent)
		parent->row.value[PROCESS_FORKS]++;
	if (child && !child->task.pid)
		child->private_bytes = record->private_pages * getpagesize();
	if (!parent || !child || child->has_command || child->is_kernel)
		return;
	child->id.command = command_hold(parent->id.command);
	child->has_command = parent->has_command && parent->execs == header->execs;
	child->row.executable = parent->row.executable;
	memcpy(child->id.comm, parent->id.comm, COMM_SIZE);
}

/* Takes over the reference. */
static void set_command(struct tracked *process, struct command *command, uint32_t execs)
{
	command_release(process->id.earlier_command);
	process->id.earlier_command = process->id.command;
	memcpy(process->id.earlier_comm, process->id.comm, COMM_SIZE);
	process->id.command = command;
	process->has_command = command;
	process->execs = execs;
}

static void on_exec(struct process_table *table, const struct exec_record *record, size_t size)
{
	struct tracked *process = find(table, &record->header);

	if (!process) {
		process = process_table_insert(table, &record->header);
		if (!process)
			return;
		process->uncounted = true;
	}
	set_command(process, command_of_exec(&table->commands, record, size, process->id.command),
		    record->header.execs);
	memcpy(process->id.comm, record->comm, COMM_SIZE);
	process->row.executable = record->executable;
	process->is_kernel = false;
	process->private_bytes = 0;
}

static void set_task(struct tracked *process, const struct task_labels *task)
{
	process->task = *task;
	memcpy(process->id.comm, task->comm, COMM_SIZE);
}

static void set_memory(struct tracked *process, const struct seen_record *record, bool older)
{
	uint64_t *value = process->row.value, page = getpagesize(), private_bytes;

	value[PROCESS_ANON_BYTES] = record->pages[PAGES_ANON] * page;
	value[PROCESS_FILE_BYTES] = record->pages[PAGES_FILE] * page;
	value[PROCESS_SHMEM_BYTES] = record->pages[PAGES_SHMEM] * page;
	value[PROCESS_SWAP_BYTES] = record->pages[PAGES_SWAP] * page;
	value[PROCESS_PEAK_RSS_BYTES] =
		MAX(value[PROCESS_PEAK_RSS_BYTES], process_rss_bytes(&process->row));
	private_bytes = value[PROCESS_ANON_BYTES] + value[PROCESS_SWAP_BYTES];
	if (!older)
		process->row.grown_bytes += (int64_t)(private_bytes - process->private_bytes);
	process->private_bytes = private_bytes;
}

static void on_seen(struct process_table *table, const struct seen_record *record)
{
	const struct process_header *header = &record->base.header;
	struct tracked *process;
	bool older;

	if (header->flags & PROCESS_IS_ZOMBIE && !find(table, header))
		return;
	process = count_totals(table, &record->base, &older);
	if (!process)
		return;
	process->pass = table->pass;
	/* The pass may have read it just before an exit or an exec that has been reported since. */
	if (process->ended || (int32_t)(header->execs - process->execs) < 0)
		return;
	if (header->flags & PROCESS_HAS_MEMORY) {
		if (!process->has_command || header->execs != process->execs)
			set_command(process, command_of_running(&table->commands, record),
				    header->execs);
		process->row.executable = record->executable;
		set_memory(process, record, older);
	}
	set_task(process, &record->task);
	process->row.value[PROCESS_THREADS] = record->threads;
}

static void on_exit_record(struct process_table *table, const struct exit_record *record)
{
	bool older;
	struct tracked *process = count_totals(table, &record->base, &older);

	if (!process || process->ended)
		return;
	if (record->base.header.execs != process->execs)
		set_command(process, NULL, record->base.header.execs);
	set_task(process, &record->task);
	process_table_end(table, process, record->end_ns, record->status);
	/* Zombies pile up, and a kernel that saves power can take seconds to free a task. */
	if (table->ended_count > table->limits.tracked / 2) {
		table->cut_short += !TAILQ_FIRST(&table->ended)->freed;
		process_table_retire(table, TAILQ_FIRST(&table->ended));
	}
}

static void on_free(struct process_table *table, const struct totals_record *record)
{
	struct tracked *process = find(table, &record->header);
	bool older;

	if (!process)
		return;
	count_totals(table, record, &older);
	if (!process->ended)
		process_table_end(table, process, clock_ns(CLOCK_BOOTTIME), PROCESS_STATUS_UNKNOWN);
	process->freed = true;
	if (!process->ended_children)
		process_table_retire(table, process);
}

void records_apply(struct process_table *table, const void *record, size_t size)
{
	switch (((const struct process_header *)record)->event) {
	case PROCESS_FORKED:
		on_fork(table, record);
		break;
	case PROCESS_EXECED:
		on_exec(table, record, size);
		break;
	case PROCESS_SEEN:
		on_seen(table, record);
		break;
	case PROCESS_EXITED:
		on_exit_record(table, record);
		break;
	default:
		on_free(table, record);
	}
}

void records_begin_pass(struct process_table *table)
{
	table->pass++;
}

/* Longer than the kernel takes to free a task, even when it is in no hurry. */
#define FREE_PATIENCE_NS (30 * NS_PER_SEC)

void records_end_pass(struct process_table *table)
{
	__cleanup(vec_free) VEC(uint32_t) missing = { 0 };
	uint64_t now_ns = clock_ns(CLOCK_BOOTTIME);

	u64map_foreach(entry, &table->by_pid) {
		struct tracked *process = tracked_in(&entry->value);

		/* The pass goes by pid, so it can meet a child before its parent. */
		if (process->ancestor == &table->root)
			process_table_adopt(table, process);
		if (process->pass != table->pass &&
		    (!process->ended ||
		     process->start_ns + process->row.lifetime_ns + FREE_PATIENCE_NS < now_ns))
			vec_push(&missing, process->id.pid);
	}
	vec_foreach(pid, &missing) {
		struct tracked *process = process_table_find(table, *pid);

		if (!process)
			continue;
		if (!process->ended && getpgid((pid_t)*pid) < 0)
			process_table_end(table, process, now_ns, PROCESS_STATUS_UNKNOWN);
		process_table_retire(table, process);
	}
}
