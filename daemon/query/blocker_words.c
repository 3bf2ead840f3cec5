/* Puts blockers, and the chains that lead to them, into words. */
#include "daemon/enrich/causes.h"
#include "daemon/model/command_line.h"
#include "daemon/query/blockers.h"

static const char *thread_name(struct query *query, uint32_t labels)
{
	const char *comm = dict_label(query->dict, labels, LABEL_BLOCKER);
	const char *thread = dict_label(query->dict, labels, LABEL_BLOCKER_THREAD);
	const char *container = dict_label(query->dict, labels, LABEL_BLOCKER_CONTAINER);
	const char *cgroup = dict_label(query->dict, labels, LABEL_BLOCKER_CGROUP);
	const char *command = dict_label(query->dict, labels, LABEL_BLOCKER_COMMAND);
	const char *process = *command ? command : comm;

	if (*thread && !streq(thread, comm))
		return query_text(query, "thread %s of %s", thread, process);
	if (*process)
		return process;
	if (*container)
		return container;
	return *cgroup ? cgroup : "others";
}

const char *blocker_name(struct query *query, const struct blocker *blocker)
{
	const char *name = dict_label(query->dict, blocker->labels, LABEL_BLOCKER);

	switch (blocker->kind) {
	case BLOCKER_DEADLOCK:
		return "a deadlock";
	case BLOCKER_QUOTA:
		return *name ? query_text(query, "the CPU quota of %s", name) : "a CPU quota";
	case BLOCKER_DISK:
		return *name && !streq(name, "disk") ? query_text(query, "the disk %s", name)
						     : "a disk";
	case BLOCKER_PEER:
		return *name ? name : "a remote peer";
	case BLOCKER_NFS:
		return strchr(name, ':') ? query_text(query, "the NFS server %s", name)
					 : "an NFS server";
	default:
		return thread_name(query, blocker->labels);
	}
}

static const char *state_in_words(struct query *query, const char *state)
{
	if (streq(state, BLOCKER_RUNNING) || streq(state, wait_cause_name(CAUSE_RUN_QUEUE)))
		return "computing";
	if (streq(state, wait_cause_name(CAUSE_SLEEP)))
		return "sleeping";
	if (streq(state, BLOCKER_IDLE) || streq(state, wait_cause_name(CAUSE_STOPPED)))
		return state;
	return query_text(query, "waiting (%s)", state);
}

/* In the words of pg_stat_activity. Only a transaction keeps a row or a table locked. */
static const char *idle_backend_in_words(const struct query *query, const struct blocker *blocker)
{
	vec_foreach(chain, &blocker->chains.list)
		if (streq(chain_last_link(query, chain), "row or table lock"))
			return "idle in transaction, waiting for its client";
	return "idle, waiting for its client";
}

const char *blocker_activity(struct query *query, const struct blocker *blocker)
{
	const struct tally *most = blocker->activities.list.items;
	const char *state;

	if (blocker->kind != BLOCKER_THREAD || !most)
		return "";
	state = state_in_words(query, dict_string(query->dict, most->key.name));
	if (!most->key.detail)
		return state;
	if (streq(state, BLOCKER_IDLE) &&
	    streq(dict_string(query->dict, most->key.detail), "secure_read"))
		return idle_backend_in_words(query, blocker);
	return query_text(query, "%s in `%s`", state, dict_string(query->dict, most->key.detail));
}

/* The threads of a circle often have one name. */
static const char *member_name(struct query *query, const struct circle_member *member)
{
	const char *tid = dict_label(query->dict, member->labels, LABEL_BLOCKER_TID);
	const char *name = thread_name(query, member->labels);

	return *tid ? query_text(query, "%s [tid %s]", name, tid) : name;
}

/* "a [tid 7] waits for b [tid 8] (mutex), which waits for a [tid 7] (mutex)" */
static const char *circle_in_words(struct query *query, const struct blocker *blocker)
{
	const char *text = member_name(query, blocker->circle.items);

	for (size_t i = 1; i <= blocker->circle.count; i++) {
		const struct circle_member *next =
			&blocker->circle.items[i % blocker->circle.count];
		const char *link = dict_string(query->dict, next->link);

		text = query_text(query, "%s%s waits for %s (%s)", text, i > 1 ? ", which" : "",
				  member_name(query, next), *link ? link : "a lock");
	}
	return text;
}

static const char *victim_name(const struct dict *dict, uint32_t labels)
{
	const char *comm = dict_label(dict, labels, LABEL_COMM);
	const char *command = dict_label(dict, labels, LABEL_COMMAND);

	if (*command && program_is_runtime(comm))
		return command;
	return *comm ? comm : "others";
}

const char *blocker_sentence(struct query *query, const struct blocker *blocker,
			     const struct tally *chain)
{
	const char *link = dict_label(query->dict, chain->key.name, LABEL_CHAIN);
	const char *activity = blocker_activity(query, blocker);
	const char *text =
		query_text(query, "%s waited %s", victim_name(query->dict, chain->key.name),
			   format_duration(chain->value).text);

	/* The label has links and the names between them by turns. */
	for (; *label_skip_parts(link, 2); link = label_skip_parts(link, 2)) {
		const char *name = label_skip_parts(link, 1);

		text = query_text(query, "%s for %.*s (%.*s), which waited", text,
				  (int)label_part_length(name), name, (int)label_part_length(link),
				  link);
	}
	if (blocker->kind == BLOCKER_DEADLOCK && blocker->circle.count)
		return query_text(query, "%s in a deadlock: %s.", text,
				  circle_in_words(query, blocker));
	text = query_text(query, "%s for %s", text, blocker_name(query, blocker));
	if (*link && (blocker->kind == BLOCKER_THREAD || blocker->kind == BLOCKER_PEER))
		text = query_text(query, "%s (%s)", text, link);
	return query_text(query, "%s%s%s.", text, *activity ? ", which was " : "", activity);
}
