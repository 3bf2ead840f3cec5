/* io.profd.waits: what threads waited for. */
#include "daemon/query/waits.h"
#include "daemon/server/method.h"
#include "daemon/server/methods/blockers.h"

EMBED(waits_description, "include/varlink/io.profd.waits.varlink");

static json_t *append_wait(json_t *list, const struct query *query, const struct waits *waits,
			   uint64_t count, uint64_t ns)
{
	return APPEND(
		list, NUMBER("samples", count), NUMBER("wait_ns", ns),
		PERCENT("percent", ns, waits->total.value),
		REAL("threads", signal_rate(SIGNAL_WAITS, (double)ns, query->seen.observed_ns)));
}

static int method_waits(struct request *request, struct query *query, json_t *reply,
			struct error *error)
{
	size_t limit = parameter_size(request->parameters, "limit");
	json_t *rows = put_list(reply, "rows");
	struct waits waits;
	label_mask keys;
	int r = read_keys(request->parameters, "by", WAITS_KEYS, &keys, error);

	if (r >= 0)
		r = query_waits(query, keys, &waits, error);
	if (r < 0)
		return r;
	put_totals(reply, query, &waits.total);
	vec_foreach(cause, &waits.causes) {
		json_t *row = append_wait(rows, query, &waits, cause->count, cause->ns);
		json_t *stacks = put_list(row, "stacks");

		PUT(row, STRING("cause", query, cause->name), NUMBER("idle_ns", cause->idle_ns),
		    NUMBER("total_stacks", cause->stacks.count));
		cause->stacks.count = apply_limit(cause->stacks.count, limit);
		vec_foreach(sum, &cause->stacks) {
			json_t *stack = append_wait(stacks, query, &waits, sum->count, sum->value);

			put_labels(stack, query, sum->labels, waits.labels);
			PUT(stack, FLAG("idle", *dict_label(query->dict, sum->labels, LABEL_IDLE)));
			put_frames(stack, query, sum->stack);
		}
	}
	return put_leading_blockers(reply, query, NULL, 0, error);
}

static const struct method methods[] = {
	{ "Waits", .query = method_waits },
	{ 0 },
};

const struct interface waits_interface = { "io.profd.waits", waits_description, methods };
