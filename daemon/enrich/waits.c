#include "daemon/enrich/waits.h"

#include <inttypes.h>

#include "daemon/enrich/futexes.h"
#include "daemon/enrich/languages.h"
#include "daemon/enrich/names.h"
#include "daemon/enrich/runtimes.h"
#include "lib/hash.h"

struct classified_wait {
	enum wait_cause cause;
	const char *type, *lock; /* Or NULL. */
	uint32_t caller;	 /* A frame. */
	struct idle_question question;
};

/* The number of innermost frames that say how the thread lost the CPU, not what it was doing. */
static size_t scheduler_frames(const struct dict *dict, const uint32_t *frames, size_t kernel_depth)
{
	size_t count = 0;

	for (size_t i = 0; i < kernel_depth; i++) {
		const char *name = function_of(dict, frames[i]);

		name += strspn(name, "_");
		if (has_any_prefix(name, NAMES("asm_sysvec_", "asm_common_interrupt", "el1h_64_irq",
					       "el0t_64_irq")) ||
		    (i == count &&
		     has_any_prefix(name, NAMES("schedule", "io_schedule", "preempt_schedule",
						"cond_resched", "finish_task_switch", "switch_to",
						"exit_to_user_mode", "syscall_exit_to_user_mode",
						"irqentry_exit", "do_notify_resume"))))
			count = i + 1;
	}
	return count;
}

/* Cuts the scheduler's frames off. Returns the cause that the kernel's frames hint at. */
static enum wait_cause read_kernel_stack(struct dict *dict, struct u64map *hints, uint32_t *stack)
{
	enum wait_cause hint = CAUSE_OTHER;
	size_t depth, kernel_depth = 0, cut;
	const uint32_t *frames = dict_stack(dict, *stack, &depth);

	for (; kernel_depth < depth && dict_frame_is_kernel(dict, frames[kernel_depth]);
	     kernel_depth++) {
		uint32_t symbol = dict_frame(dict, frames[kernel_depth])->symbol;
		const uint64_t *known = u64map_find(hints, symbol);
		enum wait_cause cause = known ? *known : wait_hint_of(dict_string(dict, symbol));

		dict->failed |= !known && u64map_set(hints, symbol, cause) < 0;
		hint = MIN(hint, cause);
	}
	cut = scheduler_frames(dict, frames, kernel_depth);
	if (cut && cut < depth)
		*stack = dict_add_stack(dict, frames + cut, depth - cut);
	return hint;
}

static uint64_t hash_label(const struct dict *dict, const struct sample *sample, enum label label)
{
	const char *text = dict_label(dict, sample->labels, label);

	return hash_bytes(text, strlen(text));
}

/* Returns whether the user stack can tell this wait from the thread's others. */
static bool apply_runtime_rule(struct classifier *classifier, const struct raw_wait *raw,
			       const struct sample *sample, struct classified_wait *wait)
{
	struct runtime_wait facts = { sample, wait->cause,
				      function_of(classifier->dict, raw->futex_word) };
	const struct runtime_rule *rule =
		runtime_rule_find(classifier->dict, &classifier->rules, &facts, &wait->caller);

	if (!rule)
		return true;
	if (rule->test && wait->question.test != IDLE_NEVER)
		wait->question.test = rule->test;
	if (rule->cause) {
		wait->cause = rule->cause;
		wait->type = NULL;
	}
	wait->type = rule->type ?: wait->type;
	wait->lock = rule->lock;
	return !rule->interpreted || has_language_frames(classifier->dict, sample->stack);
}

static struct classified_wait classify(struct classifier *classifier, const struct raw_wait *raw,
				       struct sample *sample)
{
	struct dict *dict = classifier->dict;
	const uint32_t *label = dict_labels(dict, sample->labels)->value;
	enum wait_cause hint = read_kernel_stack(dict, &classifier->hints, &sample->stack);
	struct classified_wait wait = {
		.cause = wait_cause_of(&raw->facts, hint, label[LABEL_DURING]),
		.question = { .flags = raw->facts.flags,
			      .site = { .futex = raw->futex_address / 8 * 8,
					.first_ns = raw->first_ns,
					.last_ns = raw->last_ns } },
	};
	struct idle_question *question = &wait.question;
	bool has_site;

	question->test = wait_idle_test(&raw->facts, wait.cause);
	/* The rest is for waits that the program asked for. */
	if (raw->facts.state != WAIT_SLEEPING || wait.cause <= CAUSE_NFS ||
	    wait.cause == CAUSE_NO_WORK)
		return wait;
	if (wait.cause == CAUSE_FUTEX) {
		struct futex_use use = futex_use_of(dict, sample->stack, &raw->facts);

		wait.type = use.type;
		wait.caller = use.caller;
		question->test = use.test;
	}
	has_site = apply_runtime_rule(classifier, raw, sample, &wait);
	if (raw->facts.flags & WAIT_FOR_REPLY)
		wait.type = "reply";
	/* Threads seldom wait for a lock with a timeout, but often for their next periodic job. */
	if (question->test == IDLE_IF_LONG && raw->facts.flags & WAIT_TIMED)
		question->test = IDLE_IF_OLD;
	/* Whoever runs a command under profctl wants to see its sleeps and its reads. */
	if (label[LABEL_DURING] || (label[LABEL_RUN] && question->test < IDLE_IF_RESTING))
		question->test = IDLE_NEVER;
	/* A thread may wait for a signal or for another thread's end anywhere, once. */
	if (has_site && question->test != IDLE_NEVER && wait.cause != CAUSE_SIGNAL &&
	    !(wait.type && streq(wait.type, "join")))
		idle_locate(question, dict, sample);
	if (wait.cause == CAUSE_CHILD && question->group)
		question->site.hash = CAUSE_CHILD; /* All such waits of a group are one site. */
	if (wait.cause == CAUSE_SLEEP && raw->facts.flags & WAIT_YOUNG)
		question->program = hash_u64(hash_label(dict, sample, LABEL_CGROUP)) ^
				    hash_label(dict, sample, LABEL_COMM);
	return wait;
}

/* "PID:NAME", "PID:SYMBOL[+0xOFFSET]", or else "PID:#ID". */
static void name_lock(const struct address_key *key, struct dict *dict, const struct raw_wait *raw,
		      const struct classified_wait *wait, struct labels *labels)
{
	const char *pid = dict_string(dict, labels->value[LABEL_PID]);
	const char *name = wait->lock ?: function_of(dict, raw->futex_word);
	const struct frame *word = dict_frame(dict, raw->futex_word);
	/* The waiters of a condition variable use two neighbouring words by turns. */
	uint64_t slack = streq(wait->type, "condition") ? raw->futex_address % 8 : 0;
	uint64_t offset = wait->lock ? 0 : word->offset - word->start;
	uint32_t *lock = &labels->value[LABEL_LOCK];

	offset -= MIN(offset, slack);
	if (!wait->lock && (!raw->futex_word || !word->symbol)) {
		uint64_t id = address_id(key, strtoull(pid, NULL, 10), raw->futex_address - slack);

		*lock = raw->futex_address ? dict_add_format(dict, "%s:#%08x", pid, (uint32_t)id)
					   : 0;
		return;
	}
	labels->value[LABEL_CLASS] = dict_add_string(dict, name);
	*lock = offset ? dict_add_format(dict, "%s:%s+0x%" PRIx64, pid, name, offset)
		       : dict_add_format(dict, "%s:%s", pid, name);
}

static void set_labels(const struct address_key *key, struct dict *dict, const struct raw_wait *raw,
		       const struct classified_wait *wait, bool idle, struct sample *sample)
{
	static const char *const states[WAIT_STATE_COUNT] = {
		[WAIT_RUNNABLE] = "runnable",
		[WAIT_SLEEPING] = "sleeping",
		[WAIT_UNINTERRUPTIBLE] = "uninterruptible",
		[WAIT_IDLE] = "idle",
		[WAIT_STOPPED] = "stopped",
	};
	struct labels labels = *dict_labels(dict, sample->labels);

	labels.value[LABEL_STATE] = dict_add_string(dict, states[raw->facts.state]);
	labels.value[LABEL_CAUSE] = dict_add_string(dict, wait_cause_name(wait->cause));
	labels.value[LABEL_TYPE] = dict_add_string(dict, wait->type ?: "");
	labels.value[LABEL_IDLE] = idle ? dict_add_string(dict, "yes") : 0;
	if (!idle && wait->type && (wait->lock || wait->cause == CAUSE_FUTEX)) {
		name_lock(key, dict, raw, wait, &labels);
		if (wait->caller != FRAME_UNKNOWN)
			labels.value[LABEL_CALLER] = dict_frame_name(
				dict, language_caller(dict, sample->stack, wait->caller));
	}
	sample->labels = dict_add_labels(dict, &labels);
}

void classifier_done(struct classifier *classifier)
{
	u64map_free(&classifier->hints);
	u64map_free(&classifier->rules);
}

struct wait_verdict label_wait(const struct address_key *key, struct resting_places *places,
			       struct classifier *classifier, const struct raw_wait *raw,
			       struct sample *sample)
{
	struct classified_wait wait = classify(classifier, raw, sample);
	struct wait_verdict verdict = { wait.cause, .idle = idle_decide(places, &wait.question) };

	/* In an interpreter, any lock is a semaphore or a parked thread. */
	if ((wait.question.test == IDLE_IF_LONG || wait.question.test == IDLE_IF_OLD) &&
	    (wait.cause != CAUSE_FUTEX || !has_language_frames(classifier->dict, sample->stack))) {
		wait.question.test = IDLE_IF_RESTING;
		verdict.may_rest = idle_decide(places, &wait.question);
	}
	if (wait.question.test == IDLE_IF_RESTING && !verdict.idle &&
	    (wait.cause == CAUSE_FUTEX || wait.cause == CAUSE_POLL || wait.cause == CAUSE_DEVICE))
		verdict.may_rest |= idle_is_undecided(places, &wait.question);
	set_labels(key, classifier->dict, raw, &wait, verdict.idle, sample);
	return verdict;
}

void enrich_waits(const struct address_key *key, struct resting_places *places,
		  struct interval *interval)
{
	__cleanup(vec_free) VEC(struct classified_wait) waits = { 0 };
	struct sample *samples = interval->samples[SIGNAL_WAITS].items;
	__cleanup(classifier_done) struct classifier classifier = { .dict = interval->dict };

	if (vec_reserve(&waits, interval->raw_waits.count) < 0) {
		interval->dict->failed = true;
		return;
	}
	vec_foreach(raw, &interval->raw_waits) {
		waits.items[waits.count] = classify(&classifier, raw, &samples[raw->sample]);
		idle_learn(places, &waits.items[waits.count++].question);
	}
	for (size_t i = 0; i < waits.count; i++) {
		const struct raw_wait *raw = &interval->raw_waits.items[i];

		set_labels(key, interval->dict, raw, &waits.items[i],
			   idle_decide(places, &waits.items[i].question), &samples[raw->sample]);
	}
}
