/* Follows the waits of a stall, or of slow calls, to whoever was at their root. */
#include "daemon/enrich/causes.h"
#include "daemon/incidents/grouping.h"
#include "daemon/query/blockers.h"
#include "daemon/query/explain/causes.h"

/* A blocker is a cause if it explains this share of the extra waiting. */
#define LEAST_SHARE 0.2
#define MOST_BLOCKERS 2

struct suspect {
	const struct blocker *blocker;
	double threads; /* That it held up, beyond those before. */
};

static const char *watched_call(const struct inquiry *inquiry, const struct symptom *symptom)
{
	return symptom->measure == MEASURE_CALL_TIME
		       ? dict_string(inquiry->query->dict, symptom->detail)
		       : NULL;
}

static double threads_held_up(const struct query *query, const struct blocker *blocker,
			      enum measure measure)
{
	uint64_t ns = 0;

	vec_foreach(cause, &blocker->causes.list)
		if (measure == MEASURE_CALL_TIME ||
		    measure_of_cause(dict_string(query->dict, cause->key.name)) == measure)
			ns += cause->value;
	return signal_rate(SIGNAL_BLOCKERS, (double)ns, query->seen.observed_ns);
}

/* The workers of one service are one culprit, whichever of them had the CPU or the lock. */
static bool same_culprit(const struct dict *dict, const struct blocker *a, const struct blocker *b)
{
	const uint32_t *one = dict_labels(dict, a->labels)->value;
	const uint32_t *other = dict_labels(dict, b->labels)->value;

	return a->kind == b->kind && one[LABEL_BLOCKER] == other[LABEL_BLOCKER] &&
	       one[LABEL_BLOCKER_COMMAND] == other[LABEL_BLOCKER_COMMAND] &&
	       one[LABEL_BLOCKER_CGROUP] == other[LABEL_BLOCKER_CGROUP];
}

/* The usual labels, for a blocking thread's process. */
static uint32_t labels_of_blocker(const struct inquiry *inquiry, uint32_t labels)
{
	struct dict *dict = inquiry->query->dict;
	const uint32_t *label = dict_labels(dict, labels)->value;
	const struct surveyed_process *process = inquiry_process(inquiry, label[LABEL_BLOCKER_PID]);
	const struct labels own = { .value = { [LABEL_PID] = label[LABEL_BLOCKER_PID],
					       [LABEL_COMM] = label[LABEL_BLOCKER],
					       [LABEL_COMMAND] = label[LABEL_BLOCKER_COMMAND],
					       [LABEL_CGROUP] = label[LABEL_BLOCKER_CGROUP],
					       [LABEL_CONTAINER] =
						       label[LABEL_BLOCKER_CONTAINER] } };

	return process ? process->labels : dict_add_labels(dict, &own);
}

/* The blocker's heaviest stack in the function that it was most often in. */
static void locate_blocker(struct dict *dict, const struct blocker *blocker, struct cause *cause)
{
	const struct tally *most = blocker->activities.list.items;
	const char *state = dict_string(dict, most ? most->key.name : 0);
	bool computing =
		streq(state, BLOCKER_RUNNING) || streq(state, wait_cause_name(CAUSE_RUN_QUEUE));

	cause->function = most ? most->key.detail : 0;
	cause->signal = blocker->kind == BLOCKER_THREAD && computing ? SIGNAL_CPU : SIGNAL_WAITS;
	vec_foreach(stack, &blocker->stacks.list)
		if (!cause->stack && own_function(dict, stack->key.name) == cause->function)
			cause->stack = stack->key.name;
}

static const struct tally *heaviest_chain(const struct dict *dict, const struct blocker *blocker,
					  enum measure measure)
{
	vec_foreach(chain, &blocker->chains.list)
		if (measure_of_cause(dict_label(dict, chain->key.name, LABEL_CAUSE)) == measure)
			return chain;
	return blocker->chains.list.items;
}

/* "/var/lib/api/ledger locked", "the mutex", "the database lock". */
static const char *lock_in_words(const struct inquiry *inquiry, const struct tally *chain)
{
	struct query *query = inquiry->query;
	const char *lock = dict_label(query->dict, chain->key.name, LABEL_LOCK);
	const char *link = chain_last_link(query, chain);
	bool direct =
		!strchr(dict_label(query->dict, chain->key.name, LABEL_CHAIN), LABEL_SEPARATOR);
	__autofree char *path = direct && inquiry->paths.find
					? inquiry->paths.find(inquiry->paths.data, query, lock)
					: NULL;

	return path ? query_text(query, "%s locked", path)
		    : query_text(query, "the %s", *link ? link : "lock");
}

static bool is_channel(const char *link)
{
	return measure_of_cause(link) == MEASURE_PEER_WAITS || streq(link, "TCP") ||
	       streq(link, "UDP") || streq(link, wait_cause_name(CAUSE_CHILD));
}

/* Whether a blocker was computing, and its stack was cut short before any function of its own. */
static bool computed_unseen(const struct inquiry *inquiry, const struct cause *cause)
{
	struct dict *dict = inquiry->query->dict;
	size_t depth;
	const uint32_t *frames = dict_stack(dict, cause->stack, &depth);

	return depth && frames[depth - 1] == FRAME_TRUNCATED &&
	       dict_frame_is_kernel(dict, frames[0]) &&
	       cause->function == function_name(dict, frames[0]) && cause->signal == SIGNAL_CPU;
}

static int blame_thread(struct inquiry *inquiry, const struct symptom *symptom,
			const struct blocker *blocker, const struct tally *chain,
			struct cause cause)
{
	struct query *query = inquiry->query;
	const char *link = chain_last_link(query, chain),
		   *activity = blocker_activity(query, blocker);
	const char *who;

	cause.labels = labels_of_blocker(inquiry, blocker->labels);
	who = process_in_words(inquiry, cause.labels);
	/* The holder of mmap_lock cannot be unwound from outside, but its CPU samples are whole. */
	if (computed_unseen(inquiry, &cause)) {
		struct cause sampled = cause;
		int r = locate_cause(inquiry, symptom,
				     &(struct stack_choice){ SIGNAL_CPU, .service = cause.labels },
				     &sampled);

		if (r < 0)
			return r;
		if (sampled.function) {
			cause = sampled;
			activity = query_text(query, "computing%s",
					      in_function(inquiry, cause.function));
		}
	}
	activity = *activity ? query_text(query, " while %s", activity) : "";
	if (measure_of_cause(link) == MEASURE_RUN_QUEUE_WAITS) {
		if (service_key(query->dict, cause.labels) ==
		    service_key(query->dict, symptom->labels))
			return explain_run_queue(inquiry, symptom);
		cause.kind = "neighbour";
		cause.summary = query_text(query, "%s took the CPUs%s.", who, activity);
	} else if (measure_of_cause(link) == MEASURE_DISK_WAITS) {
		cause.kind = "disk";
		cause.summary = query_text(query, "%s flooded the disk%s.", who,
					   in_function(inquiry, cause.function));
	} else if (is_channel(link)) {
		cause.kind = "process";
		cause.summary = query_text(query, "%s kept the other end of a %s waiting%s.", who,
					   streq(link, "TCP") ? "TCP connection" : link, activity);
	} else {
		cause.kind = measure_of_cause(link) == MEASURE_KERNEL_LOCK_WAITS ? "kernel-lock"
										 : "lock";
		cause.summary = query_text(query, "%s held %s%s.", who,
					   lock_in_words(inquiry, chain), activity);
	}
	inquiry_add_cause(inquiry, cause);
	return 0;
}

static void blame_deadlock(struct inquiry *inquiry, const struct blocker *blocker,
			   struct cause cause)
{
	struct query *query = inquiry->query;
	const char *places[CHAIN_MAX_THREADS];
	size_t count = 0;

	vec_foreach(member, &blocker->circle) {
		const char *place = query_text(
			query, "`%s`",
			dict_string(query->dict, own_function(query->dict, member->stack)));
		size_t known = 0;

		while (known < count && !streq(places[known], place))
			known++;
		if (known == count && count < ARRAY_SIZE(places))
			places[count++] = place;
	}
	if (count) {
		cause.labels = labels_of_blocker(inquiry, blocker->circle.items[0].labels);
		cause.stack = blocker->circle.items[0].stack;
		cause.function = own_function(query->dict, cause.stack);
	}
	cause.kind = "deadlock";
	cause.summary = query_text(query, "%s is in a deadlock: threads wait for each other%s%s.",
				   process_in_words(inquiry, cause.labels), count ? " in " : "",
				   list_in_words(query, places, count, "and"));
	inquiry_add_cause(inquiry, cause);
}

/* A peer or a file server is no process, so the stack is that of whoever waited for it. */
static int blame_remote(struct inquiry *inquiry, const struct symptom *symptom, const char *name,
			bool files, struct cause cause)
{
	const char *where = in_function(inquiry, cause.function);

	if (packets_were_lost(inquiry)) {
		explain_packet_loss(inquiry, symptom);
		cause.confidence = MIN(cause.confidence, CONFIDENCE_MEDIUM);
	}
	cause.kind = files ? "file-server" : "remote-peer";
	cause.summary = query_text(inquiry->query,
				   "%s waited%s for %s, which answered slowly or not at all.",
				   service_in_words(inquiry->query, symptom->labels), where, name);
	inquiry_add_cause(inquiry, cause);
	return 0;
}

static int blame(struct inquiry *inquiry, const struct symptom *symptom, struct suspect suspect,
		 double share)
{
	struct query *query = inquiry->query;
	const struct blocker *blocker = suspect.blocker;
	const struct tally *chain = heaviest_chain(query->dict, blocker, symptom->measure);
	const char *name = blocker_name(query, blocker);
	struct cause cause = {
		.confidence = share >= 0.6 ? CONFIDENCE_HIGH : CONFIDENCE_MEDIUM,
		.reason = query_text(query, "%.0f%% of the extra waiting was traced to it",
				     100 * MIN(share, 1)),
	};

	locate_blocker(query->dict, blocker, &cause);
	inquiry_say(inquiry, &inquiry->finding->evidence, blocker_sentence(query, blocker, chain));
	/* profd works hardest because of an incident, so its part is told but is not the cause. */
	if (blocker->kind == BLOCKER_THREAD &&
	    is_part_of_profd(dict_label(query->dict, blocker->labels, LABEL_BLOCKER)))
		return 0;
	switch (blocker->kind) {
	case BLOCKER_DEADLOCK:
		blame_deadlock(inquiry, blocker, cause);
		return 0;
	case BLOCKER_QUOTA:
		return explain_quota(inquiry, symptom, name);
	case BLOCKER_DISK:
		return explain_disk(inquiry, symptom, name);
	case BLOCKER_PEER:
	case BLOCKER_NFS:
		return blame_remote(inquiry, symptom, name, blocker->kind == BLOCKER_NFS, cause);
	default:
		return blame_thread(inquiry, symptom, blocker, chain, cause);
	}
}

static int compare_suspects(const void *left, const void *right)
{
	return COMPARE(((const struct suspect *)right)->threads,
		       ((const struct suspect *)left)->threads);
}

/* Blames those who held the service up more than they did before; or if none did, who did most. */
static int blame_blockers(struct inquiry *inquiry, const struct symptom *symptom,
			  const struct grown_stacks *waits)
{
	bool rose = waits->rate[NOW] > 1.4 * waits->rate[BASE];
	double extra = MAX(waits->rate[NOW] - (rose ? waits->rate[BASE] : 0), 0.01);
	__cleanup(query_done) struct query before = { 0 }, during = { 0 };
	struct query *sides[SIDES] = { &before, &during };
	ARRAY(struct suspect) suspects = { 0 };
	struct blockers blockers[SIDES];
	int r = 0;

	for (enum side side = BASE; r == 0 && side < SIDES; side++) {
		r = inquiry_derive(inquiry, symptom, side, symptom->labels, sides[side]);
		sides[side]->filter.patterns[LABEL_DURING] = watched_call(inquiry, symptom);
		if (r == 0)
			r = query_blockers(sides[side],
					   &(struct blockers_request){ .by = BLOCKERS_BY_PROCESS },
					   &blockers[side], inquiry->error);
	}
	for (int side = NOW; r == 0 && side >= (rose ? BASE : NOW); side--)
		vec_foreach(blocker, &blockers[side].rows) {
			double threads = threads_held_up(sides[side], blocker, symptom->measure);
			struct suspect *known = NULL;

			vec_foreach(suspect, &suspects)
				if (same_culprit(during.dict, suspect->blocker, blocker))
					known = suspect;
			if (known)
				known->threads += side == NOW ? threads : -threads;
			else if (side == NOW && threads > 0 && r == 0)
				r = array_push(during.pool, &suspects,
					       (struct suspect){ blocker, threads });
		}
	vec_sort(&suspects, compare_suspects);
	for (size_t i = 0; r == 0 && i < MIN(suspects.count, MOST_BLOCKERS); i++)
		if (suspects.items[i].threads >= LEAST_SHARE * extra)
			r = blame(inquiry, symptom, suspects.items[i],
				  suspects.items[i].threads / extra);
	return r;
}

/* With no blocker known, all that can be said is where the victim waited, and for what. */
static int blame_nobody(struct inquiry *inquiry, const struct symptom *symptom,
			enum measure measure, const struct grown_stacks *waits)
{
	struct query *query = inquiry->query;
	const char *who = process_in_words(inquiry, symptom->labels);
	const char *type = dict_label(query->dict, waits->heaviest.labels, LABEL_TYPE);
	struct cause cause = { "unknown", .stack = waits->heaviest.stack,
			       .function = waits->function,
			       .reason = inquiry->survey.has_blockers
						 ? "these waits could not be traced to anybody"
						 : "no blockers were recorded",
			       .signal = SIGNAL_WAITS };

	if (measure == MEASURE_REMOTE_FILE_WAITS) {
		cause.confidence = CONFIDENCE_MEDIUM;
		cause.reason =
			"the waits are inside a network or FUSE file system, whose server is not known";
		return blame_remote(inquiry, symptom, "a file server", true, cause);
	}
	if (measure == MEASURE_PEER_WAITS && packets_were_lost(inquiry))
		explain_packet_loss(inquiry, symptom);
	if (measure == MEASURE_STOPPED) {
		cause = (struct cause){ "stopped",
					query_text(query, "%s was stopped, traced or frozen.", who),
					symptom->labels,
					cause.stack,
					cause.function,
					CONFIDENCE_HIGH,
					"that is the state of its threads",
					SIGNAL_WAITS };
	} else if (waits->heaviest.value) {
		cause.summary =
			query_text(query, "%s waited%s (%s%s%s), but profd cannot tell for whom.",
				   who, in_function(inquiry, cause.function),
				   dict_label(query->dict, waits->heaviest.labels, LABEL_CAUSE),
				   *type ? ": " : "", type);
	}
	if (cause.summary)
		inquiry_add_cause(inquiry, cause);
	return 0;
}

/* Slow calls that mostly compute, or sleep, have the cause in their own code. */
static int blame_call(struct inquiry *inquiry, const struct symptom *symptom,
		      struct grown_stacks *waits)
{
	const char *call = watched_call(inquiry, symptom);
	struct cause cause = { "regression", .labels = symptom->labels,
			       .confidence = CONFIDENCE_MEDIUM,
			       .reason = "that is where the samples inside the call grew" };
	struct grown_stacks cpu;
	int r = compare_stacks(
		inquiry, symptom,
		&(struct stack_choice){ SIGNAL_CPU, symptom->labels, .during = call }, &cpu);
	bool computes =
		cpu.rate[NOW] - cpu.rate[BASE] > MAX(waits->rate[NOW] - waits->rate[BASE], 0);
	const struct grown_stacks *grown = computes ? &cpu : waits;

	if (r < 0 || !(computes ||
		       streq(dict_label(inquiry->query->dict, waits->heaviest.labels, LABEL_CAUSE),
			     wait_cause_name(CAUSE_SLEEP))))
		return r;
	cause.signal = computes ? SIGNAL_CPU : SIGNAL_WAITS;
	cause.function = grown->outlier ?: grown->function;
	cause.stack = grown->outlier ? grown->outlier_stack : grown->heaviest.stack;
	cause.summary = query_text(inquiry->query, "%s %s longer%s, inside %s.",
				   process_in_words(inquiry, symptom->labels),
				   computes ? "computed" : "slept",
				   in_function(inquiry, cause.function), call);
	inquiry_add_cause(inquiry, cause);
	return 0;
}

int explain_waits(struct inquiry *inquiry, const struct symptom *symptom)
{
	const char *call = watched_call(inquiry, symptom);
	struct stack_choice choice = { SIGNAL_WAITS, symptom->labels, call ? NULL : is_wait_of,
				       symptom->measure, .during = call };
	size_t known = inquiry->causes_found;
	struct query *query = inquiry->query;
	enum measure measure = symptom->measure;
	struct grown_stacks waits;
	int r = compare_stacks(inquiry, symptom, &choice, &waits);

	if (r == 0 && call) {
		r = blame_call(inquiry, symptom, &waits);
		measure = measure_behind_call(call);
		if (measure == MEASURE_CALL_TIME)
			measure = measure_of_cause(
				dict_label(query->dict, waits.heaviest.labels, LABEL_CAUSE));
	}
	if (r < 0 || inquiry->causes_found > known)
		return r;
	if (waits.function)
		TELL(inquiry, evidence, "%s waited %s%s.", service_in_words(query, symptom->labels),
		     measure < MEASURE_COUNT && measure_is_wait(measure) ? measures[measure].phrase
									 : "longer",
		     in_function(inquiry, waits.function));
	if (measure == MEASURE_MEMORY_WAITS)
		return explain_memory(inquiry, symptom);
	r = blame_blockers(inquiry, symptom, &waits);
	if (r == 0 && measure == MEASURE_KERNEL_LOCK_WAITS)
		r = explain_kernel_lock(inquiry, symptom);
	if (r < 0 || inquiry->causes_found > known)
		return r;
	if (measure == MEASURE_RUN_QUEUE_WAITS)
		return explain_run_queue(inquiry, symptom);
	if (measure == MEASURE_DISK_WAITS)
		return explain_disk(inquiry, symptom, NULL);
	if (measure == MEASURE_QUOTA_WAITS)
		return explain_quota(inquiry, symptom, NULL);
	return blame_nobody(inquiry, symptom, measure, &waits);
}

int explain_slowdown(struct inquiry *inquiry, const struct symptom *symptom)
{
	struct symptom waits = *symptom;

	waits.measure = resource_of(inquiry->query->dict, symptom);
	return measure_is_wait(waits.measure) ? explain_waits(inquiry, &waits) : 0;
}
