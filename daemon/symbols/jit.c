/*
 * One thread and one opener serve all processes with generated code. A map is read when an interval
 * is named, and none of it is kept.
 */
#include "daemon/symbols/jit.h"

#include <stdatomic.h>

#include "daemon/model/address_id.h"
#include "lib/worker.h"

#define PROCESSES_MAX 1024
#define NOTICES_MAX 256
/* A shift has this many bits: far more than an address, and few enough that no sum overflows. */
#define SHIFT_BITS 56
#define HOLD_PATIENCE_NS (2 * NS_PER_SEC)
/* A process whose map hung or broke its parser is left alone for a time, which doubles. */
#define FIRST_BACKOFF_NS (2 * NS_PER_SEC)
#define LONGEST_BACKOFF_NS (5 * NS_PER_MIN)
/* For this long after that, no map is opened before it is needed, since many might hang. */
#define NO_HOLDING_NS (30 * NS_PER_SEC)

struct process {
	struct code_mapping mapping;
	int64_t sampled_ns, backoff_ns, retry_ns;
	bool stored_unnamed, late;
};

struct jit {
	struct worker *worker;
	struct address_key key;
	atomic_uint notices; /* In the worker's queue. */
	atomic_bool active;
	/* The rest is the worker's. */
	struct helper helper;
	VEC(struct process) processes;
	int64_t hold_again_ns;
};

int jit_new(struct helpers *helpers, struct jit **ret)
{
	struct jit *jit = *ret = calloc(1, sizeof(*jit));
	int r = jit ? address_key_load(helpers_settings(helpers)->state_dir, &jit->key) : -ENOMEM;

	if (r < 0)
		return r;
	jit->helper.helpers = helpers;
	return worker_new("profd-jit", &jit->worker);
}

void jit_free(struct jit *jit)
{
	if (!jit)
		return;
	worker_free(jit->worker);
	helper_stop(&jit->helper);
	vec_free(&jit->processes);
	free(jit);
}

static struct process *find_process(const struct jit *jit, uint64_t id)
{
	vec_foreach(process, &jit->processes)
		if (process->mapping.id == id)
			return process;
	return NULL;
}

/* With no `frames`, the call has no questions and no answers. */
static int ask(struct jit *jit, struct process *process, struct helper_call *call,
	       const struct object_frames *frames, struct records *answers)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	int r;

	if (now_ns < process->retry_ns || now_ns >= call->deadline_ns)
		return HELPER_TIMED_OUT;
	call->request.mapping = process->mapping;
	r = frames ? frames_ask(frames, &jit->helper, call, answers)
		   : helper_call(&jit->helper, call);
	if (r == HELPER_TIMED_OUT || r == HELPER_CRASHED) {
		process->backoff_ns =
			CLAMP(process->backoff_ns * 2, FIRST_BACKOFF_NS, LONGEST_BACKOFF_NS);
		process->retry_ns = clock_ns(CLOCK_MONOTONIC) + process->backoff_ns;
		jit->hold_again_ns = now_ns + NO_HOLDING_NS;
	}
	return r;
}

static int hold_map(struct jit *jit, struct process *process)
{
	struct helper_call call = HELPER_CALL(HELPER_PERF_MAP);
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	call.deadline_ns = now_ns + HOLD_PATIENCE_NS;
	return now_ns < jit->hold_again_ns ? -EBUSY : ask(jit, process, &call, NULL, NULL);
}

struct notice {
	struct jit *jit;
	struct code_mapping mapping;
};

static void take_notice(void *argument)
{
	__autofree struct notice *notice = argument;
	struct jit *jit = notice->jit;
	struct process *process = find_process(jit, notice->mapping.id);

	jit->notices--;
	if (!process && jit->processes.count < PROCESSES_MAX &&
	    vec_push(&jit->processes, (struct process){ 0 }) == 0)
		process = &jit->processes.items[jit->processes.count - 1];
	if (!process)
		return;
	process->mapping = notice->mapping;
	process->sampled_ns = clock_ns(CLOCK_MONOTONIC);
	hold_map(jit, process);
	jit->active = true;
}

void jit_seen(struct jit *jit, const struct code_mapping *mapping)
{
	__autofree struct notice *notice =
		jit->notices < NOTICES_MAX ? malloc(sizeof(*notice)) : NULL;

	if (!notice)
		return;
	*notice = (struct notice){ jit, *mapping };
	jit->notices++;
	if (worker_post(jit->worker, take_notice, notice) == 0)
		notice = NULL;
	else
		jit->notices--;
}

struct naming {
	struct jit *jit;
	uint64_t id, shift;
	const struct object_frames *frames;
	bool fresh;
	int64_t deadline_ns;
};

static uint32_t later_generation(struct dict *dict, uint32_t first, uint32_t generation)
{
	struct object object = *dict_object(dict, first);
	const char *key = dict_string(dict, object.key);

	object.key = dict_add_format(dict, "%.*s%" PRIu32, (int)strlen(key) - 1, key, generation);
	return dict_add_object(dict, &object);
}

static void apply_answer(const struct naming *naming, const struct record *answer)
{
	const struct object_frames *frames = naming->frames;
	struct frame *frame = dict_frame(frames->dict, frames->ids[answer->index]);

	if (frame->symbol || !answer->name[0] || answer->start > frame->offset ||
	    answer->start < naming->shift)
		return;
	frame->symbol = dict_add_string(frames->dict, answer->name);
	/* Nobody makes a function this long, and one that starts at 0 would give the shift away. */
	frame->start = frame->offset - answer->start < GIB ? answer->start : frame->offset;
	if (answer->number && naming->fresh)
		frame->object = later_generation(frames->dict, frames->object, answer->number);
}

static int name_frames(void *argument)
{
	const struct naming *naming = argument;
	struct dict *dict = naming->frames->dict;
	struct object *object = dict_object(dict, naming->frames->object);
	struct process *process = find_process(naming->jit, naming->id);
	__cleanup(records_free) struct records answers = { 0 };
	struct helper_call call = HELPER_CALL(HELPER_PERF_MAP);
	enum problem problem = PROBLEM_NO_PERF_MAP;
	int r;

	call.deadline_ns = naming->deadline_ns;
	call.request.offset = naming->shift;
	r = process ? ask(naming->jit, process, &call, naming->frames, &answers) : -ENOENT;
	if (r == 0 || r == HELPER_TIMED_OUT)
		problem = r == 0 ? PROBLEM_NOT_IN_PERF_MAP : PROBLEM_UNRESPONSIVE;
	object->problem = dict_add_string(dict, problem_word(problem));
	if (!process)
		return 0;
	object->path = dict_add_format(dict, "/tmp/perf-%" PRIu32 ".map", process->mapping.own_pid);
	process->late |= r == 0 && process->stored_unnamed;
	process->stored_unnamed = r < 0 && naming->fresh;
	if (naming->fresh)
		process->sampled_ns = clock_ns(CLOCK_MONOTONIC);
	vec_foreach(answer, &answers.list)
		apply_answer(naming, answer);
	return 0;
}

void jit_name(struct jit *jit, uint64_t id, const struct object_frames *frames, bool fresh,
	      int64_t deadline_ns)
{
	uint64_t shift = address_id(&jit->key, id, 0) >> (64 - SHIFT_BITS);

	for (size_t i = 0; fresh && i < frames->count; i++)
		dict_frame(frames->dict, frames->ids[i])->offset += shift;
	worker_call(jit->worker, name_frames,
		    &(struct naming){ jit, id, shift, frames, fresh, deadline_ns });
}

static void tidy(void *argument)
{
	struct helper_call call = HELPER_CALL(HELPER_RELEASE_MAPS);
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct jit *jit = argument;

	call.deadline_ns = now_ns + HOLD_PATIENCE_NS;
	if (jit->helper.pid)
		helper_call(&jit->helper, &call);
	for (size_t i = jit->processes.count; i--;) {
		struct process *process = &jit->processes.items[i];
		/* Some runtimes write their map only when asked to, or as they exit. */
		int r = process->stored_unnamed ? hold_map(jit, process) : -ENOENT;

		if (r == 0) {
			process->stored_unnamed = false;
			process->late = true;
		} else if (!process->late &&
			   (r == HELPER_GONE || now_ns - process->sampled_ns > PERF_MAP_IDLE_NS)) {
			*process = jit->processes.items[--jit->processes.count];
		}
	}
	if (!jit->processes.count && !call.reply.value)
		helper_stop(&jit->helper);
	jit->active = jit->helper.pid || jit->processes.count;
}

void jit_tidy(struct jit *jit)
{
	if (jit->active)
		worker_post(jit->worker, tidy, jit);
}

static int take_late(void *argument)
{
	struct naming *next = argument;

	vec_foreach(process, &next->jit->processes) {
		if (process->late) {
			process->late = false;
			next->id = process->mapping.id;
			break;
		}
	}
	return 0;
}

uint64_t jit_next_late(struct jit *jit)
{
	struct naming next = { .jit = jit };

	if (jit->active)
		worker_call(jit->worker, take_late, &next);
	return next.id;
}
