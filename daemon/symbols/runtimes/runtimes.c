#include "daemon/symbols/runtimes/runtimes.h"

#include "daemon/symbols/runtimes/readers.h"
#include "daemon/symbols/runtimes/stacks.h"
#include "lib/file.h"
#include "lib/lock.h"
#include "lib/worker.h"

#define WAITING_MAX 16384
#define NAMING_PATIENCE_NS NS_PER_SEC
/* After each round of naming its thread rests this many times as long as the round took. */
#define REST_FACTOR 10
#define LONGEST_REST_NS (500 * NS_PER_MS)

/* A frame that has no name yet. */
struct waiting_frame {
	struct managed_code code;
	uint32_t pid;
	struct reader_question question;
};

typedef VEC(struct waiting_frame) waiting_frames;

struct runtimes {
	bool enabled;
	struct helper_pool *naming;
	struct builds *builds;
	struct readers readers; /* The naming thread's. */

	pthread_mutex_t lock; /* Over the rest. */
	pthread_cond_t changed;
	struct name_cache names;
	struct u64map files, older_files; /* The runtime's code id, by a managed one. */
	int64_t files_since_ns;
	waiting_frames waiting;
	struct u64map waiting_keys;
	uint64_t rounds_begun, rounds_ended;
	int64_t rest_until_ns;
	bool round_posted, is_awaited;
};

struct jit_job {
	struct runtimes *runtimes;
	struct code_mapping process;
	uint64_t file, base;
};

struct batch {
	struct runtimes *runtimes;
	const struct waiting_frame *frames;
};

static struct reader *reader_for(struct runtimes *runtimes, struct helper *opener, uint32_t pid,
				 uint64_t file, uint64_t base)
{
	struct reader_start start = { .base = base };

	return builds_get(runtimes->builds, file, &start.build)
		       ? readers_get(&runtimes->readers, opener, pid, &start)
		       : NULL;
}

static void keep_answer(void *data, size_t index, const struct reader_answer *answer)
{
	const struct batch *batch = data;
	const struct waiting_frame *frame = &batch->frames[index];
	LOCKED(&batch->runtimes->lock);

	name_cache_add(&batch->runtimes->names, managed_key(frame->code.id, frame->question.words),
		       answer);
}

static void ask_reader(struct runtimes *runtimes, struct reader *reader,
		       const struct waiting_frame *frames, size_t count)
{
	for (size_t done = 0; done < count; done += READER_QUESTIONS_MAX) {
		struct reader_question questions[READER_QUESTIONS_MAX];
		size_t size = MIN(count - done, READER_QUESTIONS_MAX);

		for (size_t i = 0; i < size; i++)
			questions[i] = frames[done + i].question;
		if (!readers_ask(&runtimes->readers, reader, questions, size, keep_answer,
				 &(struct batch){ runtimes, frames + done }))
			return;
	}
}

/* Moves the frames that still have no name to the front, and counts them. */
static size_t keep_unnamed(struct runtimes *runtimes, struct waiting_frame *frames, size_t count)
{
	LOCKED(&runtimes->lock);
	size_t kept = 0;

	for (size_t i = 0; i < count; i++)
		if (!name_cache_has(&runtimes->names,
				    managed_key(frames[i].code.id, frames[i].question.words))) {
			struct waiting_frame named = frames[kept];

			frames[kept++] = frames[i];
			frames[i] = named;
		}
	return kept;
}

/* The frames are of one runtime in one process. */
static void name_frames(struct runtimes *runtimes, struct helper *opener,
			struct waiting_frame *frames, size_t count)
{
	const struct managed_code code = frames->code;
	const uint32_t pid = frames->pid;
	struct reader *reader = readers_find_fork(&runtimes->readers, pid, code.id);

	/* Forks have most functions in common, and asking costs far less than starting a reader. */
	if (reader) {
		ask_reader(runtimes, reader, frames, count);
		count = keep_unnamed(runtimes, frames, count);
	}
	reader = count ? reader_for(runtimes, opener, pid, code.file, code.base) : NULL;
	/* A reader of the program that the process ran before it called exec. */
	if (reader && reader->stack_start != code.stack_start) {
		readers_end(&runtimes->readers, reader);
		reader = reader_for(runtimes, opener, pid, code.file, code.base);
	}
	if (!reader || reader->stack_start != code.stack_start)
		return;
	reader->code = code.id;
	ask_reader(runtimes, reader, frames, count);
}

/*
 * A process that has crashed cannot be read any more, and its last line has seldom run before. So
 * each name is also kept by its function alone, which then stands in.
 */
static void share_names_by_function(struct runtimes *runtimes, const struct waiting_frame *frames,
				    size_t count, bool ended)
{
	struct runtime_build build;

	if (!builds_get(runtimes->builds, frames->code.file, &build))
		return;
	LOCKED(&runtimes->lock);
	for (const struct waiting_frame *it = frames; it < frames + count; it++) {
		struct reader_question function = it->question;
		uint64_t key = managed_key(it->code.id, it->question.words), function_key;

		if (!runtime_strip_position(build.layout.kind, function.words))
			return;
		function_key = ~managed_key(it->code.id, function.words);
		if (!name_cache_has(&runtimes->names, function_key))
			name_cache_copy_function(&runtimes->names, function_key, key);
		else if (ended && !name_cache_has(&runtimes->names, key))
			name_cache_copy_function(&runtimes->names, key, function_key);
	}
}

/* Its memory is gone as soon as it begins to exit. */
static bool has_ended(uint32_t pid)
{
	char path[32], sizes[8] = "0 ";

	snprintf(path, sizeof(path), "/proc/%u/statm", pid);
	file_read_line(path, sizes, sizeof(sizes));
	return skip_prefix(sizes, "0 ");
}

static int by_process(const void *first, const void *second)
{
	const struct waiting_frame *a = first, *b = second;

	return a->pid != b->pid ? COMPARE(a->pid, b->pid) : COMPARE(a->code.id, b->code.id);
}

static waiting_frames begin_round(struct runtimes *runtimes)
{
	LOCKED(&runtimes->lock);
	waiting_frames frames;

	while (!runtimes->is_awaited &&
	       condition_wait(&runtimes->changed, &runtimes->lock, runtimes->rest_until_ns))
		;
	frames = runtimes->waiting;
	runtimes->waiting = (waiting_frames){ 0 };
	u64map_free(&runtimes->waiting_keys);
	runtimes->round_posted = runtimes->is_awaited = false;
	runtimes->rounds_begun++;
	return frames;
}

static int64_t naming_cpu_ns(const struct runtimes *runtimes)
{
	return clock_ns(CLOCK_THREAD_CPUTIME_ID) + (int64_t)runtimes->readers.cpu_ns;
}

/* A frame that cannot be read now is tried again when another stack has it. */
static void run_round(void *argument, struct helper *opener)
{
	struct runtimes *runtimes = argument;
	__cleanup(vec_free) waiting_frames frames = begin_round(runtimes);
	int64_t began_ns = naming_cpu_ns(runtimes);

	vec_sort(&frames, by_process);
	for (size_t first = 0, end = 1; first < frames.count; first = end++) {
		while (end < frames.count &&
		       by_process(&frames.items[first], &frames.items[end]) == 0)
			end++;
		name_frames(runtimes, opener, &frames.items[first], end - first);
		share_names_by_function(runtimes, &frames.items[first], end - first,
					has_ended(frames.items[first].pid));
	}
	LOCKED(&runtimes->lock);
	runtimes->rest_until_ns =
		clock_ns(CLOCK_MONOTONIC) +
		MIN(REST_FACTOR * (naming_cpu_ns(runtimes) - began_ns), LONGEST_REST_NS);
	runtimes->rounds_ended++;
	pthread_cond_broadcast(&runtimes->changed);
}

void runtimes_frames_seen(struct runtimes *runtimes, const struct managed_notice *notice)
{
	LOCKED(&runtimes->lock);

	u64map_set(&runtimes->files, notice->code.id, notice->code.file);
	for (size_t i = 0; i < notice->count && runtimes->waiting.count < WAITING_MAX; i++) {
		const uint64_t *words = notice->words + 2 * i;
		uint64_t key = managed_key(notice->code.id, words), *queued;

		queued = name_cache_has(&runtimes->names, key)
				 ? NULL
				 : u64map_slot(&runtimes->waiting_keys, key);
		if (queued && !(*queued)++)
			vec_push(&runtimes->waiting,
				 (struct waiting_frame){
					 notice->code, notice->pid, { { words[0], words[1] } } });
	}
	if (runtimes->waiting.count && !runtimes->round_posted)
		runtimes->round_posted =
			helper_pool_post(runtimes->naming, false, run_round, runtimes);
}

static void attach_to_jit(void *argument, struct helper *opener)
{
	__autofree struct jit_job *job = argument;
	struct runtimes *runtimes = job->runtimes;
	const struct reader *reader =
		reader_for(runtimes, opener, job->process.pid, job->file, job->base);
	struct runtime_layout layout;
	struct runtime_build build;

	if (!reader || !reader->for_jit.kind || !builds_get(runtimes->builds, job->file, &build))
		return;
	layout = reader->for_jit;
	layout.kind = build.layout.kind;
	layout.file = job->file;
	layout.base = job->base;
	builds_offer_jit(runtimes->builds, job->process.id, &layout);
}

static void on_jit_found(void *data, const struct code_mapping *process, uint64_t file,
			 uint64_t base)
{
	struct runtimes *runtimes = data;
	struct jit_job *job = malloc(sizeof(*job));

	if (!job)
		return;
	*job = (struct jit_job){ runtimes, *process, file, base };
	if (!helper_pool_post(runtimes->naming, true, attach_to_jit, job))
		free(job);
}

void runtimes_code_seen(struct runtimes *runtimes, const struct code_notice *notice)
{
	if (runtimes->enabled)
		builds_code_seen(runtimes->builds, notice);
}

static uint64_t file_of(void *data, uint64_t managed_id)
{
	struct runtimes *runtimes = data;
	const uint64_t *found = u64map_find(&runtimes->files, managed_id)
					?: u64map_find(&runtimes->older_files, managed_id);
	uint64_t file = found ? *found : 0;

	u64map_set(&runtimes->files, managed_id, file);
	return file;
}

int runtimes_name_interval(struct runtimes *runtimes, struct interval *interval)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	LOCKED(&runtimes->lock);
	uint64_t round = runtimes->rounds_begun + runtimes->round_posted;

	runtimes->is_awaited = runtimes->round_posted;
	pthread_cond_broadcast(&runtimes->changed);
	while (runtimes->rounds_ended < round &&
	       condition_wait(&runtimes->changed, &runtimes->lock, now_ns + NAMING_PATIENCE_NS))
		;
	builds_expire(runtimes->builds);
	name_cache_age(&runtimes->names);
	if (now_ns - runtimes->files_since_ns > 10 * NS_PER_MIN ||
	    runtimes->files.count > WAITING_MAX) {
		u64map_free(&runtimes->older_files);
		runtimes->older_files = runtimes->files;
		runtimes->files = (struct u64map){ 0 };
		runtimes->files_since_ns = now_ns;
	}
	return stacks_name_managed(interval, runtimes->builds, &runtimes->names, file_of, runtimes);
}

json_t *runtimes_status(struct runtimes *runtimes)
{
	return builds_status(runtimes->builds);
}

void runtimes_add_usage(struct runtimes *runtimes, struct helpers_usage *usage)
{
	usage->rss_bytes += readers_rss_bytes(&runtimes->readers);
	usage->cpu_ns += runtimes->readers.cpu_ns;
}

int runtimes_new(const struct config *config, const struct symbols_hooks *hooks,
		 struct helpers *helpers, struct helper_pool *pool, struct runtimes **ret)
{
	struct runtimes *runtimes = calloc(1, sizeof(*runtimes));
	int r;

	if (!runtimes)
		return -ENOMEM;
	pthread_mutex_init(&runtimes->lock, NULL);
	pthread_cond_init(&runtimes->changed, NULL);
	runtimes->enabled = config->runtimes.enabled;
	runtimes->names.limit = config_scale(config, 8 * MIB);
	*ret = runtimes;
	r = helper_pool_new(helpers, 1, &runtimes->naming);
	runtimes->builds = builds_new(hooks, pool, on_jit_found, runtimes);
	return r == 0 && !runtimes->builds ? -ENOMEM : r;
}

void runtimes_stop(struct runtimes *runtimes)
{
	if (runtimes)
		helper_pool_stop(runtimes->naming);
}

void runtimes_free(struct runtimes *runtimes)
{
	if (!runtimes)
		return;
	readers_free(&runtimes->readers);
	builds_free(runtimes->builds);
	name_cache_free(&runtimes->names);
	u64map_free(&runtimes->files);
	u64map_free(&runtimes->older_files);
	u64map_free(&runtimes->waiting_keys);
	vec_free(&runtimes->waiting);
	free(runtimes->naming);
	free(runtimes);
}
