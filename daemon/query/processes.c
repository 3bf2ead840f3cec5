#include "daemon/query/processes.h"

#include "daemon/model/process_tree.h"

/* A window up to this long is read from the finest intervals, which have the most processes. */
#define FINE_WINDOW_NS (15 * NS_PER_MIN)
/* A longer one is read from intervals of at most this share of it. */
#define COARSE_STEPS 6
#define SHORT_PROGRAM_NS (10 * NS_PER_SEC)
#define SHORT_SCRIPT_NS NS_PER_SEC

struct process_key {
	uint32_t boot, pid, serial;
	uint32_t parent_pid; /* Only of a summed row: a restart of profd can change a process's. */
};

struct found_process {
	struct process_key key;
	bool is_under, matches;
	size_t interval; /* The last that it was in. */
	struct process_row row;
};

struct ranking {
	struct query *query;
	const struct processes_request *request;
	TABLE(struct found_process) found;
	size_t intervals;
};

static int add_interval(void *data, const struct interval *interval)
{
	struct ranking *ranking = data;

	ranking->intervals++;
	vec_foreach(row, &interval->processes) {
		struct process_key key = { interval->machine.boot_id, row->pid, row->serial,
					   row->pid ? 0 : row->parent_pid };
		struct found_process *found =
			table_find(ranking->query->pool, &ranking->found, key);

		if (!found)
			return -ENOMEM;
		if (found->interval)
			process_continue(&found->row.own, row);
		else
			found->row.own = *row;
		found->interval = ranking->intervals;
	}
	return 0;
}

/* The filter goes by a process's last labels, and so is applied after the scan. */
static int scan_processes(struct ranking *ranking, struct error *error)
{
	struct query *query = ranking->query;
	int64_t length = query->until_ns - query->since_ns;
	int64_t step_ns = length <= FINE_WINDOW_NS ? 1 : length / COARSE_STEPS;
	struct filter filter = query->filter;
	int r;

	query->filter = (struct filter){ 0 };
	r = query_scan(query,
		       &(struct scan){ .parts = PART_PROCESSES,
				       .step_ns = ranking->request->coarse ? 0 : step_ns,
				       .each = add_interval,
				       .data = ranking },
		       error);
	query->filter = filter;
	return r;
}

static const char *label_of(const struct ranking *ranking, const struct process_row *row,
			    enum label label)
{
	return dict_label(ranking->query->dict, row->own.labels, label);
}

static bool runs_script(const struct ranking *ranking, const struct process_row *row)
{
	return strchr(label_of(ranking, row, LABEL_COMMAND), ' ');
}

/*
 * Whether a process is a step of its parent's work. A job is not, or cron and the shell that
 * started a build would rank first: it has a unit or a script of its own, or it ran for long.
 */
static bool is_charged_to_parent(const struct ranking *ranking, const struct process_row *row)
{
	uint64_t lifetime_ns = row->own.lifetime_ns;

	if (!row->parent ||
	    !streq(label_of(ranking, row, LABEL_UNIT), label_of(ranking, row->parent, LABEL_UNIT)))
		return false;
	if (!row->own.pid)
		return true;
	if (runs_script(ranking, row) &&
	    !streq(label_of(ranking, row, LABEL_COMMAND), label_of(ranking, row, LABEL_PARENT)))
		return lifetime_ns && lifetime_ns < SHORT_SCRIPT_NS &&
		       runs_script(ranking, row->parent);
	return lifetime_ns && lifetime_ns < SHORT_PROGRAM_NS;
}

static void add_total(struct process_row *to, const struct process *process, uint64_t count)
{
	process_add(&to->total, process);
	to->total_count += count;
}

/* Applies the filter, and hangs each row that matches from its nearest ancestor that does. */
static void match_rows(struct ranking *ranking, const struct process_tree *tree,
		       struct processes *result)
{
	struct query *query = ranking->query;
	uint32_t top = query->filter.under;

	query->filter.under = 0;
	for (size_t i = 0; i < ranking->found.count; i++) {
		uint32_t index = tree->order[i], parent = tree->parents[index];
		struct found_process *found = &ranking->found.items[index];
		struct found_process *above =
			parent == NO_PARENT ? NULL : &ranking->found.items[parent];
		struct process_row *row = &found->row;
		struct process *own = &row->own;

		found->is_under = !top || own->pid == top || own->parent_pid == top ||
				  own->ancestor_pid == top || (above && above->is_under);
		found->matches = found->is_under && query_match_labels(query, own->labels);
		row->parent = !above ? NULL : above->matches ? &above->row : above->row.parent;
		if (!found->matches)
			continue;
		if (found->interval != ranking->intervals)
			memset(own->value + PROCESS_FIRST_LEVEL, 0,
			       (PROCESS_FIELD_COUNT - PROCESS_FIRST_LEVEL) * sizeof(*own->value));
		row->depth = row->parent ? row->parent->depth + 1 : 0;
		row->count = own->pid ? 1 : MAX(own->value[PROCESS_EXITS], 1);
		add_total(row, own, row->count);
		process_add(&result->all, own);
		result->count += row->count;
		result->summed += own->pid ? 0 : row->count;
	}
	query->filter.under = top;
}

static void charge_parents(struct ranking *ranking, const struct process_tree *tree)
{
	for (size_t i = ranking->found.count; i-- > 0;) {
		struct found_process *found = &ranking->found.items[tree->order[i]];
		struct process_row *row = &found->row;

		if (found->matches && row->parent &&
		    (ranking->request->tree || is_charged_to_parent(ranking, row)))
			add_total(row->parent, &row->total, row->total_count);
	}
}

struct process_group {
	uint32_t labels;
	struct process_row row;
};

static uint32_t group_of(const struct ranking *ranking, const struct process_row *row)
{
	return query_keep_labels(ranking->query, row->own.labels, ranking->request->by);
}

/* Whether a row is in the total of an ancestor in its own group, and so must not be added again. */
static bool is_in_group_already(const struct ranking *ranking, const struct process_row *row)
{
	uint32_t group = group_of(ranking, row);

	for (; is_charged_to_parent(ranking, row); row = row->parent)
		if (group_of(ranking, row->parent) == group)
			return true;
	return false;
}

static int list_groups(struct ranking *ranking, struct processes *result)
{
	struct query *query = ranking->query;
	TABLE(struct process_group) groups = { 0 };

	vec_foreach(found, &ranking->found) {
		struct process_group *group;

		if (!found->matches)
			continue;
		group = table_find(query->pool, &groups, group_of(ranking, &found->row));
		if (!group || ((found - ranking->found.items) % ROWS_BETWEEN_CHECKS == 0 &&
			       query_check(query, NULL) < 0))
			return -ENOMEM;
		group->row.own.labels = group->labels;
		group->row.own.started_ns =
			MAX(group->row.own.started_ns, found->row.own.started_ns);
		process_add(&group->row.own, &found->row.own);
		group->row.count += found->row.count;
		if (!is_in_group_already(ranking, &found->row))
			add_total(&group->row, &found->row.total, found->row.total_count);
	}
	vec_foreach(group, &groups)
		if (array_push(query->pool, &result->rows, &group->row) < 0)
			return -ENOMEM;
	return 0;
}

static uint64_t rank_of(const struct process_row *row, const struct processes_request *request)
{
	bool charged = request->tree || request->by;
	const uint64_t *value = charged ? row->total.value : row->own.value;

	switch (request->order) {
	case PROCESSES_BY_MEMORY:
		return value[PROCESS_PEAK_RSS_BYTES];
	case PROCESSES_BY_READ:
		return value[PROCESS_READ_BYTES];
	case PROCESSES_BY_WRITTEN:
		return value[PROCESS_WRITTEN_BYTES];
	case PROCESSES_BY_FAULTS:
		return value[PROCESS_MINOR_FAULTS] + value[PROCESS_MAJOR_FAULTS];
	case PROCESSES_BY_FORKS:
		return value[PROCESS_FORKS];
	case PROCESSES_BY_COUNT:
		return request->tree ? row->total_count : row->count;
	case PROCESSES_BY_FAILURES:
		return value[PROCESS_FAILURES];
	case PROCESSES_BY_START:
		return (uint64_t)row->own.started_ns;
	case PROCESSES_BY_PID:
		return row->own.pid ? UINT32_MAX - row->own.pid : 0;
	default:
		return value[PROCESS_CPU_NS];
	}
}

static int compare_ranks(const void *left, const void *right, void *request)
{
	const struct process_row *a = *(struct process_row *const *)left,
				 *b = *(struct process_row *const *)right;

	if (rank_of(a, request) != rank_of(b, request))
		return COMPARE(rank_of(b, request), rank_of(a, request));
	if (a->total.value[PROCESS_CPU_NS] != b->total.value[PROCESS_CPU_NS])
		return COMPARE(b->total.value[PROCESS_CPU_NS], a->total.value[PROCESS_CPU_NS]);
	return a->own.started_ns != b->own.started_ns
		       ? COMPARE(a->own.started_ns, b->own.started_ns)
		       : COMPARE(a, b);
}

/* Two rows stand in the order of their ancestors that are siblings. */
static int compare_in_tree(const void *left, const void *right, void *request)
{
	const struct process_row *a = *(struct process_row *const *)left,
				 *b = *(struct process_row *const *)right;
	int by_depth = COMPARE(a->depth, b->depth);

	while (a->depth != b->depth || a->parent != b->parent) {
		if (a->depth > b->depth)
			a = a->parent;
		else
			b = b->parent;
	}
	return a == b ? by_depth : compare_ranks(&a, &b, request);
}

static int arrange_as_tree(struct ranking *ranking, struct processes *result)
{
	TABLE(struct process_row *) shown = { 0 };

	vec_foreach(row, &result->rows)
		for (struct process_row *at = *row; at && !table_get(&shown, at); at = at->parent)
			if (!table_find(ranking->query->pool, &shown, at))
				return -ENOMEM;
	array_sort(&shown, compare_in_tree, (void *)ranking->request);
	result->rows.items = shown.items;
	result->rows.count = result->rows.room = shown.count;
	return 0;
}

static int list_rows(struct ranking *ranking, struct processes *result)
{
	vec_foreach(found, &ranking->found)
		if (found->matches &&
		    array_push(ranking->query->pool, &result->rows, &found->row) < 0)
			return -ENOMEM;
	return 0;
}

bool processes_can_filter(const struct query *query)
{
	struct query rest = { .filter = query->filter };

	rest.filter.under = 0;
	return !(query_filtered_labels(&rest) & ~PROCESS_LABELS) && !rest.filter.dso &&
	       !rest.filter.kernel && !rest.filter.user;
}

int query_processes(struct query *query, const struct processes_request *request,
		    struct processes *ret, struct error *error)
{
	__cleanup(process_tree_free) struct process_tree tree = { 0 };
	struct ranking ranking = { query, .request = request };
	int r;

	*ret = (struct processes){ 0 };
	if (request->tree && request->by)
		return error_set(error, -EINVAL,
				 "only single processes form a tree; leave out --by or --tree");
	r = scan_processes(&ranking, error);
	if (r < 0 || !ranking.found.count)
		return r;
	r = process_tree_build(&ranking.found.items->row.own, ranking.found.count,
			       sizeof(*ranking.found.items), &tree);
	if (r < 0)
		return r;
	ret->recorded = true;
	match_rows(&ranking, &tree, ret);
	charge_parents(&ranking, &tree);
	r = request->by ? list_groups(&ranking, ret) : list_rows(&ranking, ret);
	if (r < 0)
		return r;
	ret->row_count = ret->rows.count;
	array_sort(&ret->rows, compare_ranks, (void *)request);
	ret->rows.count = apply_limit(ret->rows.count, request->limit);
	return request->tree ? arrange_as_tree(&ranking, ret) : 0;
}
