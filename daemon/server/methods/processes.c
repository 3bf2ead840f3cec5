/* io.profd.processes: what processes used. */
#include "daemon/query/processes.h"

#include <sys/wait.h>

#include "daemon/model/process_tree.h"
#include "daemon/server/method.h"

EMBED(processes_description, "include/varlink/io.profd.processes.varlink");

static json_t *put_figures(json_t *object, const struct process *process, uint64_t count)
{
	PUT(object, NUMBER("count", count), NUMBER("rss_bytes", process_rss_bytes(process)));
	for (size_t field = 0; field < PROCESS_FIELD_COUNT; field++)
		PUT(object, NUMBER(process_field_names[field], process->value[field]));
	return object;
}

static void put_life(json_t *row, const struct process *process)
{
	int status = (int)process->status;
	bool ended = process->lifetime_ns,
	     known = ended && process->status != PROCESS_STATUS_UNKNOWN;
	int signal = known && WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	int64_t end_ns = process->started_ns + (int64_t)MIN(process->lifetime_ns, STORE_MAX_TIME);

	PUT(row,
	    FIELD("parent_pid",
		  process->parent_pid ? json_count(process->parent_pid) : json_null()),
	    TIME("started", process->started_ns),
	    FIELD("ended", ended ? json_string(format_rfc3339(end_ns).text) : json_null()),
	    FIELD("lifetime_ns", ended ? json_count(process->lifetime_ns) : json_null()),
	    FIELD("exit",
		  known ? json_count(signal ? 128 + signal : WEXITSTATUS(status)) : json_null()),
	    FIELD("signal", !signal		   ? json_null()
			    : sigabbrev_np(signal) ? json_sprintf("SIG%s", sigabbrev_np(signal))
						   : json_sprintf("signal %d", signal)));
}

static int method_list(struct request *request, struct query *query, json_t *reply,
		       struct error *error)
{
	static const char *const orders[] = { "cpu",	"memory", "read",  "written",
					      "faults", "forks",  "count", "failures",
					      "start",	"pid",	  NULL };
	struct processes_request asked = { .tree = json_flag(request->parameters, "tree"),
					   .limit = parameter_size(request->parameters, "limit") };
	int r = read_choice(request->parameters, "sort", orders, error);
	json_t *rows = put_list(reply, "rows");
	struct processes result;

	asked.order = MAX(r, 0);
	if (r >= 0)
		r = read_keys(request->parameters, "by", PROCESS_LABELS, &asked.by, error);
	if (r >= 0 && !processes_can_filter(query))
		r = error_set(
			error, -EINVAL,
			"accounts are kept for whole processes, so they cannot be filtered by a thread, a call or a label of samples");
	if (r >= 0)
		r = query_processes(query, &asked, &result, error);
	if (r < 0)
		return r;
	if (!result.row_count)
		query_explain_empty(query, "processes");
	PUT(reply, NUMBER("row_count", result.row_count), NUMBER("summed", result.summed),
	    FIELD("all", put_figures(json_object(), &result.all, result.count)));
	vec_foreach(listed, &result.rows) {
		const struct process_row *it = *listed;
		json_t *row = append_object(rows);
		bool charged = asked.tree || asked.by;

		put_labels(row, query, it->own.labels,
			   asked.by ?: PROCESS_LABELS & ~LABEL_BIT(LABEL_RUN));
		if (!asked.by)
			put_life(row, &it->own);
		put_figures(row, charged ? &it->total : &it->own, it->count);
		PUT(row, NUMBER("depth", asked.tree ? it->depth : 0));
		if (charged)
			PUT(row, NUMBER("descendants", it->total_count - it->count),
			    FIELD("own", put_figures(json_object(), &it->own, it->count)));
	}
	return 0;
}

static const struct method methods[] = {
	{ "List", METHOD_AWAITS_EXITS, .query = method_list },
	{ 0 },
};

const struct interface processes_interface = { "io.profd.processes", processes_description,
					       methods };
