/* io.profd.memory: who grew, and in which stacks. */
#include "daemon/query/memory.h"
#include "daemon/server/method.h"

#define GROWER_LABELS                                                                              \
	(LABEL_BIT(LABEL_PID) | LABEL_BIT(LABEL_COMM) | LABEL_BIT(LABEL_COMMAND) |                 \
	 LABEL_BIT(LABEL_CGROUP) | LABEL_BIT(LABEL_UNIT) | LABEL_BIT(LABEL_CONTAINER))

EMBED(memory_description, "include/varlink/io.profd.memory.varlink");

static void append_process(json_t *rows, const struct query *query,
			   const struct memory_process *process)
{
	json_t *row = append_object(rows), *stacks;

	put_labels(row, query, process->labels, GROWER_LABELS);
	PUT(row, NUMBER("grown_bytes", process->grown_bytes), FLAG("counted", process->counted),
	    NUMBER("kept_bytes", process->kept_bytes),
	    NUMBER("shared_bytes", process->shared_bytes), NUMBER("rss_bytes", process->rss_bytes),
	    NUMBER("peak_rss_bytes", process->peak_rss_bytes), FLAG("ended", process->ended),
	    NUMBER("total_stacks", process->stack_count));
	stacks = put_list(row, "stacks");
	vec_foreach(sum, &process->stacks) {
		json_t *stack = APPEND(stacks, NUMBER("kept_bytes", sum->value),
				       NUMBER("samples", sum->count),
				       PERCENT("percent", sum->value, process->kept_bytes));

		put_labels(stack, query, sum->labels, LABEL_BIT(LABEL_TYPE));
		put_frames(stack, query, sum->stack);
	}
}

static json_t *share_json(const struct memory_growth *growth, const struct memory_share *share)
{
	return OBJECT(TEXT("name", share->name), NUMBER("bytes", share->bytes),
		      FIELD("change_bytes", growth->changes_since_ns
						    ? json_integer(share->change_bytes)
						    : json_null()));
}

static int method_list(struct request *request, struct query *query, json_t *reply,
		       struct error *error)
{
	struct memory_request asked = { parameter_size(request->parameters, "limit"),
					parameter_size(request->parameters, "stacks") };
	json_t *rows = put_list(reply, "rows"), *shares = put_list(reply, "machine");
	struct memory_growth growth;
	int r = query_memory(query, &asked, &growth, error);

	if (r < 0)
		return r;
	put_totals(reply, query, &growth.total);
	query->seen.empty = NULL;
	if (!growth.process_count && !growth.shares.count)
		query_explain_empty(query, "processes that grew");
	PUT(reply, NUMBER("row_count", growth.process_count),
	    NUMBER("grown_bytes", growth.grown_bytes), NUMBER("ended_bytes", growth.ended_bytes));
	vec_foreach(process, &growth.processes)
		append_process(rows, query, process);
	vec_foreach(share, &growth.shares)
		json_push(shares, share_json(&growth, share));
	if (growth.swap.name)
		PUT(reply, FIELD("swap", share_json(&growth, &growth.swap)));
	if (growth.changes_since_ns)
		PUT(reply, TIME("changes_since", growth.changes_since_ns));
	return 0;
}

static const struct method methods[] = {
	{ "List", .query = method_list },
	{ 0 },
};

const struct interface memory_interface = { "io.profd.memory", memory_description, methods };
