#include "daemon/query/latency/evidence.h"

#define SLOWEST_LISTED 5

enum role_kind {
	ROLE_UNKNOWN,
	ROLE_NONE,
	ROLE_CALL,	/* A timing of the call itself. */
	ROLE_RECURSIVE, /* One made inside another. */
	ROLE_INSIDE,	/* A sample, or another call's timing. */
};

/* What the rows with one label set are to the call. */
struct role {
	enum role_kind kind;
	uint32_t path; /* The other calls from it inwards, each once. */
	bool slow;     /* The call that it fell into is among those to explain. */
	bool runnable;
};

int shares_add(struct query *query, struct shares *shares, const struct share *share)
{
	struct share *sum = table_find(query->pool, &shares->list, share->key);

	if (!sum)
		return -ENOMEM;
	sum->count += share->count;
	sum->ns += share->ns;
	sum->split_ns += share->split_ns;
	return 0;
}

static uint32_t extend_path(struct dict *dict, uint32_t path, const char *name)
{
	if (!path)
		return dict_add_string(dict, name);
	return dict_add_format(dict, "%s%c%s", dict_string(dict, path), LABEL_SEPARATOR, name);
}

/* Recursion is folded, so that no time stands twice on one path. */
static uint32_t path_of(struct dict *dict, const char *inner, const char *call)
{
	uint32_t path = 0;

	for (int depth = 0; *inner && depth < 16; inner = label_skip_parts(inner, 1), depth++) {
		size_t length = strchrnul(inner, LABEL_SEPARATOR) - inner;
		const char *name = dict_string(dict, dict_add_field(dict, inner, length));

		if (!streq(name, call) && during_position(dict_string(dict, path), name) < 0)
			path = extend_path(dict, path, name);
	}
	return path;
}

static struct role find_role(const struct latency *latency, uint32_t labels)
{
	struct dict *dict = latency->query->dict;
	const char *during = dict_label(dict, labels, LABEL_DURING);
	const char *probe = dict_label(dict, labels, LABEL_PROBE);
	int position = during_position(during, latency->request.name);
	const char *inner = label_skip_parts(during, position + 1);
	struct role role = { .kind = ROLE_NONE };
	unsigned long bucket;

	if ((position < 0 && !streq(probe, latency->request.name)) ||
	    !query_match_labels(latency->query, labels))
		return role;
	if (streq(probe, latency->request.name)) {
		role.kind = position < 0 ? ROLE_CALL : ROLE_RECURSIVE;
		return role;
	}
	if (*probe && during_position(inner, probe) >= 0)
		return role;
	bucket = strtoul(label_skip_parts(dict_label(dict, labels, LABEL_DURING_BUCKETS), position),
			 NULL, 10);
	role.kind = ROLE_INSIDE;
	role.slow = bucket_is_slow(MIN(bucket, BUCKET_COUNT - 1), latency->request.slower_than_ns);
	role.runnable = streq(dict_label(dict, labels, LABEL_STATE), "runnable");
	role.path = path_of(dict, inner, latency->request.name);
	if (*probe)
		role.path = extend_path(dict, role.path, probe);
	return role;
}

static struct role role_of(struct evidence *evidence, uint32_t labels)
{
	struct role *role = array_at(evidence->latency.query->pool, &evidence->roles, labels);

	if (role && role->kind == ROLE_UNKNOWN)
		*role = find_role(&evidence->latency, labels);
	return role ? *role : find_role(&evidence->latency, labels);
}

static int add_named(struct evidence *evidence, struct shares *shares, uint32_t name,
		     struct share share)
{
	share.key.name = name;
	return name ? shares_add(evidence->latency.query, shares, &share) : 0;
}

static int add_timing(struct evidence *evidence, const struct timing *timing)
{
	const struct latency *latency = &evidence->latency;
	const uint32_t *label = dict_labels(latency->query->dict, timing->labels)->value;
	struct share share = {
		{ TIME_EXACT, 0, 0 }, timing->count, timing->sum_ns, timing->split_ns
	};
	struct role role = role_of(evidence, timing->labels);

	if (role.kind == ROLE_RECURSIVE)
		evidence->recursive_calls += timing->count;
	/* A timing does not know how long the call around it took. */
	if (role.kind == ROLE_INSIDE && !latency->request.slower_than_ns)
		return add_named(evidence, &evidence->nested, role.path, share);
	if (role.kind != ROLE_CALL ||
	    !bucket_is_slow(timing->bucket, latency->request.slower_than_ns))
		return 0;
	if (add_named(evidence, &evidence->within, label[LABEL_DURING], share) < 0 ||
	    add_named(evidence, &evidence->comms, query_comm(latency->query, timing->labels),
		      share) < 0)
		return -ENOMEM;
	return add_named(evidence, &evidence->fields, label[LABEL_FIELDS], share);
}

/* Counts a sample for the innermost call that it fell into, and for each one around that. */
static int add_to_paths(struct evidence *evidence, uint32_t path, struct share share)
{
	struct dict *dict = evidence->latency.query->dict;
	const char *text = dict_string(dict, path);

	for (const char *rest = text; *rest; rest = label_skip_parts(rest, 1)) {
		uint32_t outer =
			dict_add_field(dict, text, strchrnul(rest, LABEL_SEPARATOR) - text);

		if (add_named(evidence, &evidence->nested, outer, share) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int add_sample(struct evidence *evidence, enum signal_kind signal,
		      const struct sample *sample)
{
	struct role role = role_of(evidence, sample->labels);
	struct query *query = evidence->latency.query;
	struct share share = { .count = sample->count, .ns = sample->value };
	uint32_t cause = dict_labels(query->dict, sample->labels)->value[LABEL_CAUSE];

	if (role.kind != ROLE_INSIDE || !role.slow)
		return 0;
	if (signal == SIGNAL_LOCKS) {
		share.key.part = TIME_IN_LOCKS;
		cause = dict_labels(query->dict, sample->labels)->value[LABEL_LOCK];
		if (add_named(evidence, &evidence->locks,
			      query_keep_labels(query, sample->labels, LOCK_LABELS), share) < 0)
			return -ENOMEM;
	} else {
		share.key.part = signal == SIGNAL_CPU ? TIME_ON_CPU
				 : role.runnable      ? TIME_RUN_QUEUE
						      : TIME_BLOCKED;
		evidence->sampled[share.key.part].count += sample->count;
		evidence->sampled[share.key.part].ns += sample->value;
		if (add_named(evidence, &evidence->causes, cause, share) < 0 ||
		    (evidence->latency.request.slower_than_ns &&
		     add_to_paths(evidence, role.path, share) < 0))
			return -ENOMEM;
	}
	share.key.name = cause;
	share.key.detail = sample->stack;
	return shares_add(query, &evidence->stacks, &share);
}

static int add_open_call(struct evidence *evidence, const struct call *call)
{
	struct role role = role_of(evidence, call->labels);
	struct share share = { { TIME_EXACT, role.path, 0 },
			       1,
			       call->duration_ns,
			       call->split ? call->duration_ns : 0 };

	if (role.kind != ROLE_INSIDE || evidence->latency.request.slower_than_ns)
		return 0;
	return array_push(evidence->latency.query->pool, &evidence->open_nested, share);
}

static int add_interval(void *data, const struct interval *interval)
{
	struct evidence *evidence = data;

	vec_foreach(timing, &interval->timings)
		if (add_timing(evidence, timing) < 0)
			return -ENOMEM;
	for (int signal = 0; signal < SIGNAL_COUNT; signal++)
		vec_foreach(sample, &interval->samples[signal])
			if (dict_labels(interval->dict, sample->labels)->value[LABEL_DURING] &&
			    add_sample(evidence, signal, sample) < 0)
				return -ENOMEM;
	evidence->open_nested.count = 0;
	vec_foreach(call, &interval->calls)
		if (call_is_open(call, interval) && add_open_call(evidence, call) < 0)
			return -ENOMEM;
	return latency_add_interval(&evidence->latency, interval);
}

int evidence_gather(struct query *query, const char *name, uint64_t slower_than_ns,
		    struct evidence *evidence, struct error *error)
{
	const struct latency_request request = { name, .outermost = true,
						 .slower_than_ns = slower_than_ns,
						 .slowest = SLOWEST_LISTED };
	struct scan scan = {
		.parts = PART_TIMINGS | PART_CALLS | PART_SAMPLES(SIGNAL_CPU) |
			 PART_SAMPLES(SIGNAL_WAITS) | PART_SAMPLES(SIGNAL_LOCKS),
		.detail = DETAIL_FUNCTIONS,
		.labels = LABEL_BIT(LABEL_DURING) | LABEL_BIT(LABEL_STATE) | LABEL_BIT(LABEL_CAUSE),
		.each = add_interval,
		.data = evidence,
	};
	int r;

	*evidence = (struct evidence){ 0 };
	if (slower_than_ns)
		scan.labels |= LABEL_BIT(LABEL_DURING_BUCKETS);
	r = latency_begin(query, &request, &evidence->latency, error);
	if (r == 0)
		r = query_scan(query, &scan, error);
	if (r < 0)
		return r;
	latency_end(&evidence->latency);
	vec_foreach(share, &evidence->open_nested)
		if (shares_add(query, &evidence->nested, share) < 0)
			return -ENOMEM;
	return 0;
}
