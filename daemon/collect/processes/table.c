#include "daemon/collect/processes/table.h"

#include <signal.h>
#include <sys/wait.h>

/* Once the free rows are used up, a row takes this weight, which doubles after each step. */
#define LEAST_HEAVY_NS NS_PER_MS
#define HEAVY_ROWS_PER_STEP 16
#define CRASH_WEIGHT_NS NS_PER_SEC
#define MOST_SUMMED_PER_PROCESS 64

void process_table_init(struct process_table *table, const struct collect_hooks *hooks,
			struct process_limits limits)
{
	*table = (struct process_table){
		limits, { .hooks = hooks }, .root.id.kept = true, .free_rows = limits.burst
	};
	TAILQ_INIT(&table->ended);
}

static void identity_release(const struct identity *id)
{
	command_release(id->command);
	command_release(id->earlier_command);
	command_release(id->parent_command);
}

void process_table_clear_summed(struct process_table *table, struct tracked *process)
{
	vec_foreach(summed, &process->summed) {
		command_release(summed->command);
		command_release(summed->parent_command);
	}
	table->summed_count -= process->summed.count;
	vec_free(&process->summed);
}

static void tracked_free(struct process_table *table, struct tracked *process)
{
	process_table_clear_summed(table, process);
	identity_release(&process->id);
	free(process);
}

static void forget_identities(struct process_table *table)
{
	vec_foreach(id, &table->identities)
		identity_release(id);
	vec_free(&table->identities);
	u64map_free(&table->identity_of_pid);
}

void process_table_free(struct process_table *table)
{
	u64map_foreach(entry, &table->by_pid)
		tracked_free(table, tracked_in(&entry->value));
	vec_foreach(process, &table->gone)
		tracked_free(table, *process);
	process_table_clear_summed(table, &table->root);
	forget_identities(table);
	u64map_free(&table->by_pid);
	vec_free(&table->gone);
	commands_free(&table->commands);
}

static void detach(struct tracked *process)
{
	LIST_REMOVE(process, sibling);
	process->ancestor->ended_children -= process->ended;
}

static void attach(struct tracked *process, struct tracked *ancestor)
{
	process->ancestor = ancestor;
	LIST_INSERT_HEAD(&ancestor->children, process, sibling);
	ancestor->ended_children += process->ended;
	ancestor->had_children = true;
}

void process_table_adopt(struct process_table *table, struct tracked *process)
{
	struct tracked *parent = process_table_find(table, process->id.parent_pid);

	/* Pids are reused, and a parent that came later could close a circle. */
	if (!parent || parent->start_ns > process->start_ns ||
	    (parent->start_ns == process->start_ns && parent->id.pid >= process->id.pid))
		return;
	detach(process);
	attach(process, parent);
	command_release(process->id.parent_command);
	process->id.parent_command = command_hold(parent->id.command);
}

struct tracked *process_table_insert(struct process_table *table,
				     const struct process_header *header)
{
	struct tracked *process = process_table_find(table, header->pid);

	if (process)
		process_table_retire(table, process);
	process = table->by_pid.count < table->limits.tracked ? malloc(sizeof(*process)) : NULL;
	if (!process || u64map_set(&table->by_pid, header->pid, (uintptr_t)process) < 0) {
		table->untracked++;
		free(process);
		return NULL;
	}
	*process = (struct tracked){ .id = { header->pid, .parent_pid = header->parent_pid },
				     .start_ns = header->start_ns,
				     .execs = header->execs,
				     .pass = table->pass,
				     .is_kernel = header->flags & PROCESS_IS_KERNEL };
	attach(process, &table->root);
	process_table_adopt(table, process);
	return process;
}

void process_table_end(struct process_table *table, struct tracked *process, uint64_t end_ns,
		       uint32_t status)
{
	uint64_t *value = process->row.value;

	process->ended = true;
	process->ancestor->ended_children++;
	process->row.status = status;
	process->row.lifetime_ns = MAX(end_ns, process->start_ns + 1) - process->start_ns;
	value[PROCESS_EXITS] = 1;
	value[PROCESS_FAILURES] = status && status != PROCESS_STATUS_UNKNOWN;
	memset(value + PROCESS_FIRST_LEVEL, 0,
	       (PROCESS_FIELD_COUNT - PROCESS_FIRST_LEVEL) * sizeof(*value));
	TAILQ_INSERT_TAIL(&table->ended, process, in_ended);
	table->ended_count++;
}

static bool was_killed(const struct tracked *process)
{
	int status = (int)process->row.status, signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;

	return signal && signal != SIGPIPE && signal != SIGTERM && signal != SIGINT &&
	       signal != SIGHUP;
}

/* Deciding at once, with no sorting, keeps the memory bounded however fast processes end. */
static bool deserves_row(struct process_table *table, const struct tracked *process)
{
	uint64_t weight =
		process_weight(&process->row) + (was_killed(process) ? CRASH_WEIGHT_NS : 0);
	size_t steps = table->heavy_rows / HEAVY_ROWS_PER_STEP;

	if (table->free_rows) {
		table->free_rows--;
		return true;
	}
	vec_foreach(summed, &process->summed)
		weight += process_weight(&summed->row);
	if (steps >= 64 || weight >> steps < LEAST_HEAVY_NS)
		return false;
	table->heavy_rows++;
	return true;
}

static void decide(struct process_table *table, struct tracked *process)
{
	if (process->decided)
		return;
	process->decided = true;
	if (!process->id.kept && !deserves_row(table, process))
		return;
	/* Without the rows of its ancestors, it could not be placed in the tree. */
	for (process->id.kept = true; !process->ancestor->id.kept && !process->ancestor->decided;
	     process = process->ancestor)
		process->ancestor->id.kept = true;
}

/* The nearest ancestor that is not itself being summed. */
static struct tracked *charged_ancestor(const struct tracked *process)
{
	struct tracked *ancestor = process->ancestor;

	while (ancestor->decided && !ancestor->id.kept)
		ancestor = ancestor->ancestor;
	return ancestor;
}

static struct summed *find_summed(struct tracked *under, const struct summed *like)
{
	vec_foreach(summed, &under->summed)
		if (summed->command == like->command &&
		    summed->parent_command == like->parent_command &&
		    memcmp(&summed->task, &like->task, sizeof(like->task)) == 0)
			return summed;
	return NULL;
}

static void add_summed(struct process_table *table, struct tracked *under, struct summed added)
{
	struct summed *summed = find_summed(under, &added);

	if (!summed && (under->summed.count >= MOST_SUMMED_PER_PROCESS ||
			table->summed_count >= table->limits.summed)) {
		added.task = (struct task_labels){ under->task.cgroup ?: added.task.cgroup,
						   .uid = under->task.uid, .run = under->task.run,
						   .comm = "[other]" };
		added.command = NULL;
		added.parent_command = under->id.command;
		summed = find_summed(under, &added);
	}
	if (summed) {
		process_add(&summed->row, &added.row);
		summed->start_ns = MIN(summed->start_ns, added.start_ns);
	} else if (vec_push(&under->summed, added) == 0) {
		command_hold(added.command);
		command_hold(added.parent_command);
		table->summed_count++;
	} else {
		table->untracked++;
	}
}

/* Hands what a process has used, and what was summed under it, to its ancestor. */
static void sum_under_ancestor(struct process_table *table, struct tracked *process)
{
	const struct task_labels *task = &process->task;
	struct tracked *under = charged_ancestor(process);
	struct summed own = { { task->cgroup, .uid = task->uid, .run = task->run },
			      process->id.command,
			      process->id.parent_command,
			      .start_ns = process->start_ns };

	memcpy(own.task.comm, task->comm, COMM_SIZE);
	process_add(&own.row, &process->row);
	add_summed(table, under, own);
	process->row = (struct process){ .status = process->row.status,
					 .lifetime_ns = process->row.lifetime_ns };
	vec_foreach(summed, &process->summed)
		add_summed(table, under, *summed);
	process_table_clear_summed(table, process);
}

/* Whether its samples can be labelled from its name and its parent alone, as most in a storm can.
 */
static bool is_implied_by_parent(const struct tracked *process)
{
	const struct identity *id = &process->id, *parent = &process->ancestor->id;
	const char *implied =
		streq(id->comm, parent->comm) ? command_text(parent->command, id->comm) : id->comm;

	return !process->had_children && process->task.ppid == parent->pid &&
	       id->parent_command == parent->command && !command_is_pending(id->command) &&
	       streq(implied, command_text(id->command, id->comm));
}

static void remember_identity(struct process_table *table, const struct tracked *process)
{
	const struct identity *id = &process->id;

	if (!id->kept && is_implied_by_parent(process)) {
		u64map_remove(&table->identity_of_pid, id->pid);
		return;
	}
	if ((!id->kept && table->identities.count >= table->limits.identities) ||
	    vec_reserve(&table->identities, 1) < 0 ||
	    u64map_set(&table->identity_of_pid, id->pid, table->identities.count) < 0)
		return;
	table->identities.items[table->identities.count++] = *id;
	command_hold(id->command);
	command_hold(id->earlier_command);
	command_hold(id->parent_command);
}

static void retire_one(struct process_table *table, struct tracked *process)
{
	if (process->ended) {
		TAILQ_REMOVE(&table->ended, process, in_ended);
		table->ended_count--;
	}
	decide(table, process);
	process->id.ancestor_pid = charged_ancestor(process)->id.pid;
	remember_identity(table, process);
	for (struct tracked *child; (child = LIST_FIRST(&process->children));) {
		detach(child);
		attach(child, process->ancestor);
	}
	detach(process);
	u64map_remove(&table->by_pid, process->id.pid);
	if (process->id.kept && vec_push(&table->gone, process) == 0)
		return;
	if (process->task.pid) /* Otherwise nothing is known of it but that it started. */
		sum_under_ancestor(table, process);
	tracked_free(table, process);
}

/* The kernel frees processes in any order, so a parent waits for the children that have ended. */
void process_table_retire(struct process_table *table, struct tracked *process)
{
	do {
		struct tracked *ancestor = process->ancestor;

		retire_one(table, process);
		process = ancestor;
	} while (process->freed && !process->ended_children);
}

void process_table_settle(struct process_table *table)
{
	struct tracked *process;

	u64map_foreach(entry, &table->by_pid) {
		process = tracked_in(&entry->value);
		process->id.kept |= !process->ended && process->task.pid;
	}
	TAILQ_FOREACH(process, &table->ended, in_ended)
		decide(table, process);
	TAILQ_FOREACH(process, &table->ended, in_ended)
		if (!process->id.kept && process->task.pid &&
		    (process->row.value[PROCESS_EXITS] || process->summed.count))
			sum_under_ancestor(table, process);
}

void process_table_drained(struct process_table *table)
{
	size_t kept = 0;

	vec_foreach(process, &table->gone) {
		if ((*process)->reported)
			table->gone.items[kept++] = *process;
		else
			tracked_free(table, *process);
	}
	table->gone.count = kept;
	if (!kept)
		vec_free(&table->gone);
	forget_identities(table);
}

void process_table_refill(struct process_table *table, uint64_t duration_ns)
{
	size_t earned = table->limits.rows_per_second * (duration_ns / NS_PER_MS) / 1000;

	table->free_rows = MIN(table->free_rows + earned, table->limits.burst);
	table->heavy_rows = 0;
}
