#include "daemon/query/diff_processes.h"

#include "daemon/query/processes.h"

/* CPU time is left to the samples, which name the function too. */
static const struct {
	enum change_kind kind;
	enum process_field field;
	double least; /* In a second. */
} figures[] = {
	{ CHANGE_FORKS, PROCESS_FORKS, 5 },	     { CHANGE_FAILURES, PROCESS_FAILURES, 1 },
	{ CHANGE_READS, PROCESS_READ_BYTES, MIB },   { CHANGE_WRITES, PROCESS_WRITTEN_BYTES, MIB },
	{ CHANGE_FAULTS, PROCESS_MAJOR_FAULTS, 20 },
};

struct command_usage {
	uint32_t command;
	const struct process *sides[SIDES];
};

static int add_changes(struct diff *diff, const struct command_usage *usage)
{
	for (size_t i = 0; i < ARRAY_SIZE(figures); i++) {
		struct change change = { .key.kind = figures[i].kind, .name = usage->command };
		double *level = change.level;

		for (int side = 0; side < SIDES; side++)
			if (usage->sides[side])
				level[side] = (double)usage->sides[side]->value[figures[i].field] *
					      NS_PER_SEC /
					      (double)diff->sides[side]->seen.observed_ns;
		if (level[NOW] == level[BASE])
			continue;
		change_weigh_counter(&change, figures[i].least);
		if (array_push(diff->sides[NOW]->pool, &diff->changes, change) < 0)
			return -ENOMEM;
	}
	return 0;
}

int diff_add_processes(struct diff *diff, struct error *error)
{
	const struct processes_request request = { LABEL_BIT(LABEL_COMMAND), .coarse = true };
	TABLE(struct command_usage) usages = { 0 };
	int r = 0;

	for (int side = 0; side < SIDES; side++) {
		struct query *query = diff->sides[side];
		struct processes processes;

		if (!processes_can_filter(query))
			return 0;
		r = query_processes(query, &request, &processes, error);
		/* Where none was recorded, everything would seem to be new or gone. */
		if (r < 0 || !processes.recorded)
			return r;
		vec_foreach(row, &processes.rows) {
			struct command_usage *usage = table_find(
				diff->sides[NOW]->pool, &usages,
				dict_labels(query->dict, (*row)->own.labels)->value[LABEL_COMMAND]);

			if (!usage)
				return -ENOMEM;
			usage->sides[side] = &(*row)->own;
		}
	}
	for (size_t i = 0; r == 0 && i < usages.count; i++)
		r = add_changes(diff, &usages.items[i]);
	return r;
}
