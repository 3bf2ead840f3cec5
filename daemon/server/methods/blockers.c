/* io.profd.blockers: who held others up. */
#include "daemon/server/methods/blockers.h"

#include "daemon/collect/blockers/collector.h"
#include "daemon/server/method.h"

#define DEFAULT_DETAILS 10
#define LEAST_LEADER_SHARE 10 /* One that leads has at least a tenth of what the first has. */

EMBED(blockers_description, "include/varlink/io.profd.blockers.varlink");

static json_t *json_id(const char *text)
{
	return *text ? json_integer(strtoll(text, NULL, 10)) : json_null();
}

static void put_thread(json_t *row, const struct query *query, uint32_t labels)
{
	const struct dict *dict = query->dict;

	PUT(row, FIELD("pid", json_id(dict_label(dict, labels, LABEL_BLOCKER_PID))),
	    FIELD("tid", json_id(dict_label(dict, labels, LABEL_BLOCKER_TID))),
	    TEXT("comm", dict_label(dict, labels, LABEL_BLOCKER)),
	    TEXT("thread", dict_label(dict, labels, LABEL_BLOCKER_THREAD)),
	    TEXT("cgroup", dict_label(dict, labels, LABEL_BLOCKER_CGROUP)));
}

json_t *put_blocker(json_t *row, struct query *query, const struct blocker *blocker)
{
	uint32_t labels = blocker->circle.count ? blocker->circle.items->labels : blocker->labels;
	const struct tally *tid = blocker->tids.list.items;

	PUT(row, TEXT("kind", blocker_kind_name(blocker->kind)),
	    TEXT("name", blocker_name(query, blocker)),
	    TEXT("activity", blocker_activity(query, blocker)),
	    TEXT("container", dict_label(query->dict, labels, LABEL_BLOCKER_CONTAINER)));
	put_thread(row, query, labels);
	if (blocker->kind == BLOCKER_THREAD && tid && tid->value >= blocker->ns / 10 * 9)
		PUT(row, FIELD("tid", json_id(dict_string(query->dict, tid->key.name))));
	if (blocker->kind == BLOCKER_QUOTA)
		PUT(row, TEXT("comm", "CPU quota"),
		    TEXT("cgroup", dict_label(query->dict, labels, LABEL_BLOCKER)));
	return row;
}

static int compare_shares(const void *left, const void *right)
{
	const struct tally *a = left, *b = right;

	return a->key.name != b->key.name ? COMPARE(a->key.name, b->key.name)
					  : compare_tallies(a, b);
}

int put_leading_blockers(json_t *reply, const struct query *query, const char *call,
			 uint64_t slower_than_ns, struct error *error)
{
	__cleanup(query_done) struct query inner = { 0 };
	json_t *rows = put_list(reply, "blockers");
	ARRAY(struct tally) shares = { 0 }; /* By cause, with the blocker's number as the detail. */
	const struct tally *first = NULL;
	struct blockers blockers = { 0 };
	int r = query_derive(query, &inner);

	if (call) {
		inner.filter.patterns[LABEL_DURING] = call;
		inner.filter.slower_than_ns = slower_than_ns;
	}
	if (r == 0 && !inner.filter.dso && !inner.filter.kernel && !inner.filter.user)
		r = query_blockers(&inner, &(struct blockers_request){ .leaders = true }, &blockers,
				   error);
	for (uint32_t i = 0; i < blockers.rows.count; i++)
		vec_foreach(cause, &blockers.rows.items[i].causes.list)
			r = r
				    ?: array_push(inner.pool, &shares,
						  (struct tally){ { cause->key.name, i },
								  cause->value });
	if (r < 0)
		return r;
	vec_sort(&shares, compare_shares);
	vec_foreach(share, &shares) {
		if (!first || first->key.name != share->key.name)
			first = share;
		if (share - first < LEADERS_OF_A_CAUSE &&
		    share->value >= first->value / LEAST_LEADER_SHARE)
			put_blocker(APPEND(rows, STRING("cause", query, share->key.name),
					   NUMBER("wait_ns", share->value)),
				    &inner, &blockers.rows.items[share->key.detail]);
	}
	return 0;
}

char *visible_locked_path(const struct request *request, const struct query *query,
			  const char *lock)
{
	struct collect *collect = request->services->collect;
	const char *inode = strrchr(lock, ':');
	__autofree char *path = collect && inode ? blockers_locked_path(collect, lock) : NULL;

	return path && symbols_may_read(query->symbols, query->asker, path,
					strtoull(inode + 1, NULL, 10))
		       ? TAKE(path)
		       : NULL;
}

static void put_file(json_t *chain, const struct request *request, const struct query *query,
		     const char *lock)
{
	__autofree char *path = visible_locked_path(request, query, lock);

	if (path)
		PUT(chain, FIELD("file", json_clean_string(path)));
}

static void put_circle(json_t *row, const struct query *query, const struct blocker *blocker)
{
	json_t *list = put_list(row, "circle");

	for (size_t i = 0; i < blocker->circle.count; i++) {
		const struct circle_member *members = blocker->circle.items;
		json_t *member =
			APPEND(list, STRING("waits_on", query,
					    members[(i + 1) % blocker->circle.count].link));

		put_thread(member, query, members[i].labels);
		put_frames(member, query, members[i].stack);
	}
}

static void put_details(json_t *row, const struct request *request, struct query *query,
			const struct blocker *blocker, size_t limit)
{
	json_t *stacks = put_list(row, "stacks"), *victims = put_list(row, "victims");
	json_t *chains = put_list(row, "chains");

	for (size_t i = 0; i < MIN(blocker->stacks.list.count, limit); i++) {
		const struct tally *stack = &blocker->stacks.list.items[i];
		const char *state = dict_string(query->dict, stack->key.detail);
		enum signal_kind signal = streq(state, BLOCKER_RUNNING) ? SIGNAL_CPU : SIGNAL_WAITS;

		put_frames(APPEND(stacks, TEXT("signal", signal_name(signal)), TEXT("state", state),
				  NUMBER("wait_ns", stack->value),
				  PERCENT("percent", stack->value, blocker->stack_ns)),
			   query, stack->key.name);
	}
	for (size_t i = 0; i < MIN(blocker->victims.list.count, limit); i++) {
		const struct tally *victim = &blocker->victims.list.items[i];

		put_labels(APPEND(victims, NUMBER("wait_ns", victim->value)), query,
			   victim->key.name, VICTIM_LABELS);
	}
	for (size_t i = 0; i < MIN(blocker->chains.list.count, limit); i++) {
		const struct tally *chain = &blocker->chains.list.items[i];
		json_t *item = APPEND(chains, NUMBER("wait_ns", chain->value),
				      TEXT("summary", blocker_sentence(query, blocker, chain)));

		put_labels(item, query, chain->key.name, CHAIN_LABELS);
		put_file(item, request, query,
			 dict_label(query->dict, chain->key.name, LABEL_LOCK));
	}
	PUT(row, NUMBER("total_stacks", blocker->stacks.list.count),
	    NUMBER("total_victims", blocker->victims.list.count),
	    NUMBER("total_chains", blocker->chains.list.count));
	if (blocker->circle.count)
		put_circle(row, query, blocker);
}

static int read_grouping(const json_t *parameters, label_mask *ret, struct error *error)
{
	const char *by = json_text(parameters, "by");

	if (!*by || streq(by, "thread"))
		*ret = BLOCKERS_BY_THREAD;
	else if (streq(by, "process"))
		*ret = BLOCKERS_BY_PROCESS;
	else if (streq(by, "cgroup"))
		*ret = BLOCKERS_BY_CGROUP;
	else
		return error_set(error, -EINVAL,
				 "cannot group blockers by '%s'; use thread, process or cgroup",
				 by);
	return 0;
}

static int method_blockers(struct request *request, struct query *query, json_t *reply,
			   struct error *error)
{
	size_t details = parameter_size(request->parameters, "details") ?: DEFAULT_DETAILS;
	json_t *rows = put_list(reply, "rows"), *unassigned = put_list(reply, "unassigned");
	struct blockers_request asked = { .unassigned = true,
					  .limit = parameter_size(request->parameters, "limit")
							   ?: SIZE_MAX };
	struct blockers blockers;
	uint64_t total_ns;
	int r = read_grouping(request->parameters, &asked.by, error);

	query->signal = SIGNAL_BLOCKERS;
	if (r == 0)
		r = query_blockers(query, &asked, &blockers, error);
	if (r < 0)
		return r;
	total_ns = blockers.ns + blockers.unassigned_ns;
	put_totals(reply, query, &(struct sample_totals){ blockers.count, .value = total_ns });
	PUT(reply, NUMBER("total_rows", blockers.total_rows),
	    NUMBER("unassigned_ns", blockers.unassigned_ns));
	vec_foreach(cause, &blockers.unassigned.list)
		APPEND(unassigned, STRING("cause", query, cause->key.name),
		       NUMBER("wait_ns", cause->value));
	vec_foreach(blocker, &blockers.rows) {
		json_t *row = put_blocker(append_object(rows), query, blocker);

		PUT(row, NUMBER("wait_ns", blocker->ns), PERCENT("percent", blocker->ns, total_ns),
		    TIME("since", blocker->since_ns), TIME("until", blocker->until_ns),
		    TEXT("summary", blocker_sentence(query, blocker, blocker->chains.list.items)));
		put_details(row, request, query, blocker, details);
	}
	return 0;
}

static const struct method methods[] = {
	{ "Blockers", .query = method_blockers },
	{ 0 },
};

const struct interface blockers_interface = { "io.profd.blockers", blockers_description, methods };
