#include "daemon/collect/processes/rows.h"

/* As in /proc/PID/stat. */
#define START_TICK_NS (10 * NS_PER_MS)
#define MOST_GENERATIONS 64

struct writer {
	struct process_table *table;
	void *cgroups; /* That collector's state, or NULL. */
	int64_t boot_ns;
	struct interval *interval;
};

static uint32_t labels_of(const struct writer *writer, const struct task_labels *task,
			  const struct command *command, const struct command *parent_command)
{
	struct dict *dict = writer->interval->dict;
	struct labels labels = { 0 };

	if (writer->cgroups)
		cgroups_collector.label(writer->cgroups, writer->interval, task, NULL, &labels);
	if (task->pid)
		labels.value[LABEL_PID] = dict_add_format(dict, "%u", task->pid);
	if (task->run)
		labels.value[LABEL_RUN] = dict_add_format(dict, "%u", task->run);
	labels.value[LABEL_UID] = dict_add_format(dict, "%u", task->uid);
	labels.value[LABEL_COMM] = dict_add_field(dict, task->comm, COMM_SIZE);
	labels.value[LABEL_COMMAND] = command ? dict_add_string(dict, command_text(command, ""))
					      : labels.value[LABEL_COMM];
	labels.value[LABEL_PARENT] = dict_add_string(dict, command_text(parent_command, ""));
	return dict_add_labels(dict, &labels);
}

static void add_row(const struct writer *writer, const struct process *row)
{
	if (vec_push(&writer->interval->processes, *row) < 0)
		writer->interval->dict->failed = true;
}

static uint32_t serial_of(const struct tracked *process)
{
	return (uint32_t)(process->start_ns / START_TICK_NS);
}

static void write_summed(const struct writer *writer, struct tracked *process)
{
	vec_foreach(summed, &process->summed) {
		struct process row = summed->row;

		row.labels =
			labels_of(writer, &summed->task, summed->command, summed->parent_command);
		row.serial = process_summed_serial(writer->interval->dict, row.labels,
						   serial_of(process));
		row.parent_pid = process->id.pid;
		row.started_ns = writer->boot_ns + (int64_t)summed->start_ns;
		add_row(writer, &row);
	}
	process_table_clear_summed(writer->table, process);
}

static bool has_news(const struct tracked *process)
{
	for (size_t field = 0; field < PROCESS_SUM_COUNT; field++)
		if (process->row.value[field])
			return true;
	return process->summed.count;
}

static void write_process(const struct writer *writer, struct tracked *process,
			  uint32_t ancestor_pid)
{
	struct process *row = &process->row;

	row->labels =
		labels_of(writer, &process->task, process->id.command, process->id.parent_command);
	row->pid = process->id.pid;
	row->serial = serial_of(process);
	row->parent_pid = process->id.parent_pid;
	row->ancestor_pid = ancestor_pid == row->parent_pid ? 0 : ancestor_pid;
	row->started_ns = writer->boot_ns + (int64_t)process->start_ns;
	add_row(writer, row);
	memset(row->value, 0, PROCESS_SUM_COUNT * sizeof(*row->value));
	row->grown_bytes = 0;
	write_summed(writer, process);
}

static const struct identity *find_identity(const struct process_table *table, uint32_t pid)
{
	const struct tracked *process = process_table_find(table, pid);
	const uint64_t *index = process ? NULL : u64map_find(&table->identity_of_pid, pid);

	return process ? &process->id : index ? &table->identities.items[*index] : NULL;
}

static uint32_t ancestor_of(const struct process_table *table, const struct identity *id)
{
	const struct tracked *process = process_table_find(table, id->pid);

	return process && &process->id == id ? process->ancestor->id.pid : id->ancestor_pid;
}

/* The pid itself, or if that process is summed, that of its nearest ancestor that is not. */
static uint32_t nearest_with_row(const struct process_table *table, uint32_t pid)
{
	const struct identity *id;

	for (int i = 0; i < MOST_GENERATIONS && (id = find_identity(table, pid)) && !id->kept; i++)
		pid = ancestor_of(table, id);
	return pid;
}

static uint32_t nearest_living(const struct tracked *process)
{
	do
		process = process->ancestor;
	while (process->ended);
	return process->id.pid;
}

int rows_write(struct process_table *table, struct collect *collect, int64_t boot_ns,
	       struct interval *interval)
{
	const struct writer writer = { table, collect_state(collect, &cgroups_collector, NULL),
				       boot_ns, interval };

	process_table_settle(table);
	/* An earlier process with a pid comes first, as does an earlier row of one process. */
	vec_foreach(gone, &table->gone) {
		struct tracked *process = *gone;
		bool pending = command_is_pending(process->id.command);

		/* A second row, with nothing else in it, brings a script that was found late. */
		if (process->task.pid && (process->reported ? !pending : has_news(process)))
			write_process(&writer, process,
				      nearest_with_row(table, process->id.ancestor_pid));
		else
			write_summed(&writer, process);
		process->reported = pending;
	}
	u64map_foreach(entry, &table->by_pid) {
		struct tracked *process = tracked_in(&entry->value);

		if (process->id.kept && process->task.pid &&
		    (has_news(process) || (!process->ended && !process->is_kernel)))
			write_process(&writer, process, nearest_living(process));
	}
	write_summed(&writer, &table->root);
	return interval->dict->failed ? -ENOMEM : 0;
}

void rows_label(const struct process_table *table, struct dict *dict,
		const struct task_labels *task, struct labels *labels)
{
	const struct identity *id = find_identity(table, task->pid), *parent;
	const struct command *command, *parent_command;
	uint32_t above;

	/* Otherwise another process has taken the pid since. */
	if (id && (streq(task->comm, id->comm) || task->ppid == id->parent_pid)) {
		bool earlier = !streq(task->comm, id->comm) && streq(task->comm, id->earlier_comm);

		command = earlier ? id->earlier_command : id->command;
		parent_command = id->parent_command;
		above = ancestor_of(table, id);
	} else if ((parent = find_identity(table, task->ppid))) {
		command = streq(task->comm, parent->comm) ? parent->command : NULL;
		parent_command = parent->command;
		above = parent->pid;
	} else {
		return;
	}
	if (command)
		labels->value[LABEL_COMMAND] = dict_add_string(dict, command_text(command, ""));
	labels->value[LABEL_PARENT] = dict_add_string(dict, command_text(parent_command, ""));
	above = nearest_with_row(table, above);
	if (above)
		labels->value[LABEL_PPID] = dict_add_format(dict, "%u", above);
}
