/*
 * The collector cannot tell an idle thread from one that is held up, so its chains may start at a
 * thread that is no victim, and go on past one that is the root. They are cut here.
 */
#include "daemon/enrich/blockers.h"

#include "daemon/enrich/names.h"
#include "daemon/model/blockers.h"
#include "daemon/model/command_line.h"

#define CHAIN_TEXT_SIZE (CHAIN_MAX_THREADS * 64)

/* A thread of a chain, with its wait labelled. */
struct party {
	const struct raw_thread *raw;
	struct sample sample;
	struct wait_verdict verdict;
};

struct blame {
	const struct party *threads[CHAIN_MAX_THREADS];
	size_t length;
	enum blocker_kind kind;
	uint32_t name; /* Unless it is a thread. */
	bool whole_process;
};

static uint32_t label_of(const struct dict *dict, const struct party *party, enum label label)
{
	return dict_labels(dict, party->sample.labels)->value[label];
}

/* 0 unless it is a shell or a runtime. */
static uint32_t script_of(const struct dict *dict, const struct party *party)
{
	return program_is_runtime(dict_string(dict, label_of(dict, party, LABEL_COMM)))
		       ? label_of(dict, party, LABEL_COMMAND)
		       : 0;
}

static const char *name_in_chain(const struct dict *dict, const struct party *party)
{
	uint32_t thread = label_of(dict, party, LABEL_THREAD);
	uint32_t script = thread == label_of(dict, party, LABEL_COMM) ? script_of(dict, party) : 0;

	return dict_string(dict, script ?: thread);
}

static bool reads_channel(const struct party *party)
{
	return party->raw->link >= LINK_PIPE && party->raw->wait.facts.call != WAIT_CALL_WRITE;
}

/* Whoever writes a worker's next job into its pipe is not in its way, however young the worker. */
static bool is_idle(const struct party *party)
{
	return party->verdict.idle || (party->verdict.may_rest && party->raw->link == LINK_PIPE);
}

static bool is_on_disk(const struct party *party)
{
	return party->verdict.cause == CAUSE_DISK ||
	       (party->verdict.cause == CAUSE_PAGE_FAULT &&
		party->raw->wait.facts.flags & WAIT_IN_IOWAIT);
}

/* Whether the chain ends at this thread or its device, sooner than the collector thought. */
static bool ends_at(struct blame *blame, const struct party *party)
{
	bool on_disk = is_on_disk(party);

	if (party->raw->running)
		return true;
	if (is_idle(party))
		return party->raw->link != LINK_CHILD;
	if (party->verdict.cause == CAUSE_NFS)
		blame->kind = BLOCKER_NFS;
	else if (on_disk && party->raw->link != LINK_DISK)
		blame->kind = BLOCKER_DISK;
	return blame->kind != BLOCKER_THREAD || (!on_disk && party->raw->link == LINK_DISK);
}

static struct blame cut_chain(const struct raw_chain *chain, const struct party *parties)
{
	struct blame blame = { .kind = BLOCKER_THREAD };
	bool cut = false;

	while (blame.length < chain->length && !cut) {
		const struct party *party = &parties[chain->threads[blame.length]];

		blame.threads[blame.length++] = party;
		/* The last one may be there for what it uses, whatever it waits for itself. */
		if (chain->end != BLOCKER_DEADLOCK &&
		    (blame.length < chain->length || chain->end != BLOCKER_THREAD ||
		     blame.length == 1 || party->verdict.cause == CAUSE_NFS))
			cut = ends_at(&blame, party);
	}
	if (blame.length == chain->length && (!cut || blame.kind == chain->end)) {
		blame.kind = chain->end;
		blame.name = chain->end_name;
		blame.whole_process = chain->whole_process;
	}
	return blame;
}

/*
 * The C library's locks enter the kernel by themselves. Go's, and those that call syscall(), have
 * anything where those have their owner, and it may look like a thread's id.
 */
static bool has_false_owner(const struct dict *dict, const struct party *party)
{
	size_t depth, first = 0;
	const uint32_t *frames = dict_stack(dict, party->sample.stack, &depth);

	while (first < depth && dict_frame_is_kernel(dict, frames[first]))
		first++;
	return party->raw->link == LINK_LOCK_WORD && first < depth &&
	       (streq(function_of(dict, frames[first]), "syscall") ||
		skip_prefix(function_of(dict, frames[first]), "runtime.futex"));
}

/* 0 if its stack does not tell. */
static uint64_t pool_of(const struct dict *dict, const struct party *party)
{
	struct idle_question question = { 0 };

	idle_locate(&question, dict, &party->sample);
	return question.pool;
}

/* Workers take a lock by turns with their own kind, but get their jobs from another. */
static bool may_await_job(const struct dict *dict, const struct party *waiter,
			  const struct party *next)
{
	uint64_t pool = waiter->verdict.may_rest ? pool_of(dict, waiter) : 0;

	return waiter->verdict.may_rest && (!pool || pool != pool_of(dict, next));
}

/* Ends the chain at the first thread that may not have been held up by the next. */
static void cut_doubtful_links(const struct dict *dict, struct blame *blame)
{
	for (size_t i = 0; i + 1 < blame->length; i++)
		if (has_false_owner(dict, blame->threads[i]) ||
		    (blame->kind != BLOCKER_DEADLOCK &&
		     may_await_job(dict, blame->threads[i], blame->threads[i + 1]))) {
			blame->length = i + 1;
			blame->kind = BLOCKER_THREAD;
			blame->name = 0;
			blame->whole_process = false;
		}
}

/* Whether the last thread only hands out work to the one before it. */
static bool hands_out_work(const struct blame *blame)
{
	const struct party *waiter = blame->threads[blame->length - 2];
	const struct party *last = blame->threads[blame->length - 1];
	bool sleeps = last->verdict.cause == CAUSE_SLEEP;

	if (last->raw->running)
		return false;
	return last->verdict.cause == CAUSE_NO_WORK ||
	       (waiter->verdict.may_rest && (sleeps || is_idle(last))) ||
	       (reads_channel(waiter) && is_idle(last) && !sleeps);
}

static const char *link_name(const struct dict *dict, const struct party *party)
{
	static const char *const names[] = {
		[LINK_PIPE] = "pipe", [LINK_UNIX] = "socket", [LINK_SOCKET_PAIR] = "socket",
		[LINK_TCP] = "TCP",   [LINK_UDP] = "UDP",
	};

	return names[party->raw->link]
		       ?: dict_string(dict, label_of(dict, party, LABEL_TYPE)
						    ?: label_of(dict, party, LABEL_CAUSE));
}

static void append_part(char *text, const char *part)
{
	size_t length = strlen(text);
	char *start = text + length + (length > 0);

	snprintf(text + length, CHAIN_TEXT_SIZE - length, "%s%.31s", length ? ";" : "", part);
	for (char *at = start; (at = strchr(at, LABEL_SEPARATOR));)
		*at = ',';
}

static uint32_t chain_label(struct dict *dict, const struct blame *blame)
{
	size_t waiters = blame->length - (blame->kind <= BLOCKER_DEADLOCK);
	char text[CHAIN_TEXT_SIZE] = "";

	for (size_t i = 0; i < waiters; i++) {
		if (i)
			append_part(text, name_in_chain(dict, blame->threads[i]));
		append_part(text, link_name(dict, blame->threads[i]));
	}
	return dict_add_string(dict, text);
}

/* The throttled thread's cgroup, or the one above it that has the limit. */
static uint32_t quota_cgroup(struct dict *dict, const struct party *throttled, uint32_t level)
{
	const char *path = dict_string(dict, label_of(dict, throttled, LABEL_CGROUP)), *end = path;

	for (uint32_t i = 0; *end && (i < level || !level); i++)
		end = strchrnul(end + 1, '/');
	return dict_add_field(dict, path, (size_t)(end - path));
}

static void label_blocker(struct dict *dict, const struct raw_chain *chain,
			  const struct blame *blame, uint32_t *label)
{
	const struct party *last = blame->threads[blame->length - 1];
	bool idle = is_idle(last) && last->verdict.cause != CAUSE_SLEEP;

	label[LABEL_BLOCKER_KIND] = dict_add_string(dict, blocker_kind_name(blame->kind));
	label[LABEL_CHAIN] = chain_label(dict, blame);
	if (last->raw->running)
		label[LABEL_BLOCKER_STATE] = dict_add_string(dict, BLOCKER_RUNNING);
	else
		label[LABEL_BLOCKER_STATE] = idle ? dict_add_string(dict, BLOCKER_IDLE)
						  : label_of(dict, last, LABEL_CAUSE);
	if (blame->kind > BLOCKER_DEADLOCK) {
		label[LABEL_BLOCKER] = blame->kind == BLOCKER_QUOTA
					       ? quota_cgroup(dict, last, chain->quota_level)
					       : blame->name ?: label[LABEL_BLOCKER_KIND];
		return;
	}
	label[LABEL_DEADLOCK] = blame->name;
	label[LABEL_BLOCKER] = label_of(dict, last, LABEL_COMM);
	label[LABEL_BLOCKER_COMMAND] = script_of(dict, last);
	label[LABEL_BLOCKER_PID] = label_of(dict, last, LABEL_PID);
	label[LABEL_BLOCKER_CGROUP] = label_of(dict, last, LABEL_CGROUP);
	label[LABEL_BLOCKER_CONTAINER] = label_of(dict, last, LABEL_CONTAINER);
	label[LABEL_BLOCKER_TID] = blame->whole_process ? 0 : label_of(dict, last, LABEL_TID);
	label[LABEL_BLOCKER_THREAD] = blame->whole_process ? 0 : label_of(dict, last, LABEL_THREAD);
}

static int add_sample(struct interval *interval, const struct raw_chain *chain,
		      const struct party *parties)
{
	struct dict *dict = interval->dict;
	struct blame blame = cut_chain(chain, parties);
	const struct party *victim = &parties[chain->threads[0]];
	struct labels labels = *dict_labels(dict, victim->sample.labels);

	cut_doubtful_links(dict, &blame);
	while (blame.kind == BLOCKER_THREAD && blame.length > 1 && hands_out_work(&blame)) {
		blame.length--;
		blame.whole_process = false;
	}
	if ((blame.kind == BLOCKER_THREAD && blame.length < 2) ||
	    (is_idle(victim) && blame.kind != BLOCKER_DEADLOCK))
		return 0;
	labels.value[LABEL_IDLE] = labels.value[LABEL_CALLER] = labels.value[LABEL_CONTEXT] = 0;
	labels.value[LABEL_LOCK] = victim->raw->file ?: labels.value[LABEL_LOCK];
	label_blocker(dict, chain, &blame, labels.value);
	return vec_push(&interval->samples[SIGNAL_BLOCKERS],
			(struct sample){ .labels = dict_add_labels(dict, &labels),
					 .stack = blame.threads[blame.length - 1]->sample.stack,
					 .count = chain->count,
					 .value = chain->ns });
}

void enrich_blockers(const struct address_key *key, struct resting_places *places,
		     struct interval *interval)
{
	__cleanup(classifier_done) struct classifier classifier = { .dict = interval->dict };
	__cleanup(vec_free) VEC(struct party) parties = { 0 };
	int r = 0;

	vec_foreach(raw, &interval->raw_threads) {
		struct party party = {
			raw, .sample = interval->samples[SIGNAL_BLOCKERS].items[raw->wait.sample]
		};

		party.verdict = label_wait(key, places, &classifier, &raw->wait, &party.sample);
		r = r ?: vec_push(&parties, party);
	}
	vec_free(&interval->samples[SIGNAL_BLOCKERS]);
	vec_foreach(chain, &interval->raw_chains)
		if (r == 0 && parties.items && chain->length)
			r = add_sample(interval, chain, parties.items);
	interval->dict->failed |= r < 0;
}
