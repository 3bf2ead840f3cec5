#include "daemon/symbols/files.h"

#include <sys/inotify.h>
#include <sys/queue.h>

#include "daemon/symbols/cache.h"
#include "lib/log.h"
#include "lib/u64map.h"
#include "lib/worker.h"

#define FILES_USUAL 4096
#define LATE_MAX 4096
#define ATTEMPTS_MAX 6
/* A first attempt gives up early on a file that does not open. Later ones take their time. */
#define FIRST_PATIENCE_NS (5 * NS_PER_SEC)
/* Each retry comes four times as late as the one before. */
#define FIRST_RETRY_NS (2 * NS_PER_SEC)

struct file {
	TAILQ_ENTRY(file) link;
	struct files *files;
	struct code_mapping mapping;
	struct file_key key;
	enum problem problem; /* PROBLEM_PENDING until the first attempt ends. */
	int64_t retry_ns;     /* 0: never. */
	uint8_t attempts;
	bool loading; /* It has a job in the pool. */
	bool wants_table, waited_for, stored_unnamed;
	char *path;
};

/* Work on the cache rather than on a file that was sampled. */
struct cache_job {
	struct files *files;
	enum helper_operation operation;
	struct file_key key;
	char path[];
};

struct files {
	const struct symbols_hooks *hooks;
	const struct helper_settings *settings;
	struct helper_pool *pool;
	size_t limit;
	int inotify_fd;

	pthread_mutex_t lock; /* Over the rest, and over each file. */
	pthread_cond_t job_done;
	struct u64map by_id;
	TAILQ_HEAD(, file) by_use;
	size_t cache_jobs; /* Queued or running. */
	bool cache_jobs_waited_for, sweep_queued;
	VEC(struct late_file) late;
	int64_t next_retry_ns;
	uint64_t cached_bytes; /* Since the cache was trimmed. */
};

static struct file *find_file(const struct files *files, uint64_t id)
{
	const uint64_t *slot = u64map_find(&files->by_id, id);

	return slot ? (struct file *)(uintptr_t)*slot : NULL;
}

static void free_file(struct files *files, struct file *file)
{
	TAILQ_REMOVE(&files->by_use, file, link);
	u64map_remove(&files->by_id, file->mapping.id);
	free(file->path);
	free(file);
}

static bool make_room(struct files *files)
{
	struct file *file;

	if (files->by_id.count < files->limit)
		return true;
	TAILQ_FOREACH(file, &files->by_use, link) {
		if (!file->loading) {
			free_file(files, file);
			return true;
		}
	}
	return false;
}

/* Finds or adds a file, and makes it the last to be forgotten. */
static struct file *use_file(struct files *files, uint64_t id)
{
	struct file *file = find_file(files, id);

	if (file) {
		TAILQ_REMOVE(&files->by_use, file, link);
	} else {
		file = make_room(files) ? malloc(sizeof(*file)) : NULL;
		if (!file || u64map_set(&files->by_id, id, (uintptr_t)file) < 0) {
			free(file);
			return NULL;
		}
		*file = (struct file){ .files = files,
				       .mapping.id = id,
				       .problem = PROBLEM_PENDING };
	}
	TAILQ_INSERT_TAIL(&files->by_use, file, link);
	return file;
}

static void add_late(struct files *files, struct late_file late)
{
	if (files->late.count < LATE_MAX)
		vec_push(&files->late, late);
}

/* What the replies to one call need. */
struct call_state {
	struct files *files;
	uint64_t table_id; /* The code whose unwind table is still to come, or 0. */
};

static void on_reply(void *data, const struct helper_reply *reply, int fd)
{
	struct call_state *state = data;
	struct files *files = state->files;

	if (reply->kind == REPLY_TABLE || fd >= 0) {
		files->hooks->offer_table(files->hooks->data, state->table_id, fd);
		state->table_id = 0;
	} else if (reply->kind == REPLY_IMPROVED) {
		pthread_mutex_lock(&files->lock);
		add_late(files, (struct late_file){ .key = reply->key });
		pthread_mutex_unlock(&files->lock);
	}
}

/* The caller holds the lock, which is released during the call. */
static int call_helper(struct helper *helper, struct helper_call *call, struct call_state *state)
{
	struct files *files = state->files;
	bool must_trim;
	int r;

	call->on_reply = on_reply;
	call->data = state;
	/* New tables are kept until their interval is named, unless they alone fill the cache. */
	must_trim = files->cached_bytes > files->settings->cache_bytes;
	if (must_trim)
		files->cached_bytes = 0;
	pthread_mutex_unlock(&files->lock);
	if (must_trim)
		helper_call(helper, &(struct helper_call)HELPER_CALL(HELPER_TRIM));
	if (call->request.operation == HELPER_LOAD)
		call->fds[0] = files->hooks->identify_program(files->hooks->data);
	r = helper_call(helper, call);
	if (state->table_id)
		files->hooks->offer_table(files->hooks->data, state->table_id, -1);
	pthread_mutex_lock(&files->lock);
	files->cached_bytes += call->reply.cached_bytes;
	return r;
}

static enum problem problem_of(int result)
{
	switch (result) {
	case 0:
		return PROBLEM_NONE;
	case HELPER_GONE:
		return PROBLEM_GONE;
	case HELPER_NOT_ELF:
		return PROBLEM_NOT_ELF;
	case HELPER_TIMED_OUT:
		return PROBLEM_UNRESPONSIVE;
	case HELPER_UNAVAILABLE:
	case -ECANCELED:
		return PROBLEM_NO_HELPER;
	case -ENOMEM:
	case -EFBIG:
		return PROBLEM_TOO_LARGE;
	case -ENOSPC:
		return PROBLEM_NO_SPACE;
	default:
		return PROBLEM_DAMAGED;
	}
}

/* A full disk is no fault of the file, so that is tried again for as long as it takes. */
static void note_failure(struct files *files, struct file *file, int result)
{
	bool may_pass = file->problem == PROBLEM_UNRESPONSIVE || file->problem == PROBLEM_NO_HELPER;

	log_debug("no names for code %016" PRIx64 ": %s (%s)", file->mapping.id,
		  problem_word(file->problem), strerror(-result));
	file->attempts = MIN(file->attempts + 1, ATTEMPTS_MAX);
	if (file->problem != PROBLEM_NO_SPACE && (!may_pass || file->attempts == ATTEMPTS_MAX))
		return;
	file->retry_ns = clock_ns(CLOCK_MONOTONIC) +
			 (FIRST_RETRY_NS << 2 * (MIN(file->attempts, ATTEMPTS_MAX - 1) - 1));
	files->next_retry_ns = MIN(files->next_retry_ns, file->retry_ns);
}

/* Makes a file's tables; if it has its names already, only its unwind table. */
static void load_once(struct files *files, struct file *file, struct helper *helper)
{
	struct call_state state = { files, file->wants_table ? file->mapping.id : 0 };
	struct helper_call call = HELPER_CALL(HELPER_LOAD);
	bool has_names = file->problem == PROBLEM_NONE;
	int r;

	call.request.wants_table = file->wants_table;
	call.request.mapping = file->mapping;
	if (has_names)
		call.request.key = file->key;
	snprintf(call.request.path, sizeof(call.request.path), "%s", file->path ?: "");
	if (!file->attempts)
		call.patience_ns = MIN(files->settings->timeout_ns, FIRST_PATIENCE_NS);
	file->wants_table = false;
	r = call_helper(helper, &call, &state);
	if (has_names)
		return;
	if (file->stored_unnamed && file->problem != problem_of(r))
		add_late(files, (struct late_file){ .id = file->mapping.id });
	file->problem = problem_of(r);
	if (r < 0) {
		file->wants_table |= state.table_id != 0; /* A retry then brings it at once. */
		note_failure(files, file, r);
		return;
	}
	file->key = call.reply.key;
	file->stored_unnamed = false;
	file->attempts = 0;
}

static bool needs_loading(const struct file *file)
{
	return file->problem == PROBLEM_PENDING ||
	       (file->problem == PROBLEM_NONE && file->wants_table);
}

static void load_file(void *argument, struct helper *helper)
{
	struct file *file = argument;
	struct files *files = file->files;

	LOCKED(&files->lock);
	do
		load_once(files, file, helper);
	while (needs_loading(file));
	file->loading = false;
	pthread_cond_broadcast(&files->job_done);
}

static void queue_file(struct files *files, struct file *file)
{
	if (file->loading)
		return;
	file->retry_ns = 0;
	file->loading = helper_pool_post(files->pool, !file->attempts, load_file, file);
}

static void run_cache_job(void *argument, struct helper *helper)
{
	__autofree struct cache_job *job = argument;
	struct helper_call call = HELPER_CALL(job->operation);
	struct files *files = job->files;

	call.request.key = job->key;
	snprintf(call.request.path, sizeof(call.request.path), "%s", job->path);
	LOCKED(&files->lock);
	if (job->operation == HELPER_SWEEP) {
		call.fds[0] = files->inotify_fd;
		files->sweep_queued = false;
	}
	call_helper(helper, &call, &(struct call_state){ .files = files });
	if (--files->cache_jobs == 0)
		files->cache_jobs_waited_for = false;
	pthread_cond_broadcast(&files->job_done);
}

static bool queue_cache_job(struct files *files, enum helper_operation operation,
			    const struct file_key *key, const char *path)
{
	size_t length = strnlen(path, PATH_MAX - 1);
	struct cache_job *job = calloc(1, sizeof(*job) + length + 1);

	if (!job)
		return false;
	job->files = files;
	job->operation = operation;
	if (key)
		job->key = *key;
	memcpy(job->path, path, length);
	if (!helper_pool_post(files->pool, operation == HELPER_TRIM, run_cache_job, job)) {
		free(job);
		return false;
	}
	files->cache_jobs++;
	return true;
}

struct files *files_new(const struct config *config, const struct symbols_hooks *hooks,
			const struct helper_settings *settings, struct helper_pool *pool)
{
	struct files *files = malloc(sizeof(*files));

	if (!files)
		return NULL;
	*files = (struct files){
		.hooks = hooks,
		.settings = settings,
		.pool = pool,
		.limit = MAX(config_scale(config, FILES_USUAL), 256),
		.inotify_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.job_done = PTHREAD_COND_INITIALIZER,
		.by_use = TAILQ_HEAD_INITIALIZER(files->by_use),
		.next_retry_ns = INT64_MAX,
	};
	pthread_mutex_lock(&files->lock);
	files->sweep_queued = queue_cache_job(files, HELPER_SWEEP, NULL, "");
	queue_cache_job(files, HELPER_TRIM, NULL, "");
	pthread_mutex_unlock(&files->lock);
	return files;
}

void files_free(struct files *files)
{
	if (!files)
		return;
	while (!TAILQ_EMPTY(&files->by_use))
		free_file(files, TAILQ_FIRST(&files->by_use));
	u64map_free(&files->by_id);
	vec_free(&files->late);
	closep(&files->inotify_fd);
	free(files);
}

static void note_mapping(struct files *files, struct file *file, const struct code_notice *notice)
{
	bool back_again = file->problem == PROBLEM_GONE && file->attempts < ATTEMPTS_MAX;

	file->mapping = notice->mapping;
	if (!file->path)
		file->path = strndup(notice->path, PATH_MAX - 1);
	/* Only a 32-bit process has this image, and what it shows of it cannot be trusted. */
	if (notice->kind == OBJECT_VDSO && !streq(notice->path, VDSO_NAME))
		file->problem = PROBLEM_OTHER_VDSO;
	file->wants_table |= notice->wants_table;
	if (back_again)
		file->waited_for = false;
	if (back_again || needs_loading(file) ||
	    (file->problem == PROBLEM_NO_SPACE && notice->wants_table))
		queue_file(files, file);
}

void files_seen(struct files *files, const struct code_notice *notice)
{
	struct file *file;
	bool loading;

	pthread_mutex_lock(&files->lock);
	file = use_file(files, notice->mapping.id);
	if (file)
		note_mapping(files, file, notice);
	loading = file && file->loading;
	pthread_mutex_unlock(&files->lock);
	if (!loading && notice->wants_table)
		files->hooks->offer_table(files->hooks->data, notice->mapping.id, -1);
}

static bool is_awaited(const struct file *file)
{
	return file && file->loading && file->problem != PROBLEM_NONE && !file->waited_for;
}

void files_get(struct files *files, uint64_t id, int64_t deadline_ns, struct file_state *ret)
{
	struct file *file;

	LOCKED(&files->lock);
	while (is_awaited(find_file(files, id)) &&
	       condition_wait(&files->job_done, &files->lock, deadline_ns))
		;
	/* An id that is not known is announced again when it is next sampled. */
	file = use_file(files, id);
	ret->problem = file ? file->problem : PROBLEM_PENDING;
	snprintf(ret->path, sizeof(ret->path), "%s", file && file->path ? file->path : "");
	if (file) {
		ret->key = file->key;
		file->waited_for = file->problem != PROBLEM_NONE;
		file->stored_unnamed |= file->problem != PROBLEM_NONE;
	}
}

void files_reload(struct files *files, uint64_t id)
{
	struct file *file;

	LOCKED(&files->lock);
	file = find_file(files, id);
	if (file && file->problem == PROBLEM_NONE) {
		file->problem = PROBLEM_PENDING;
		queue_file(files, file);
	}
}

void files_tidy(struct files *files)
{
	LOCKED(&files->lock);
	if (files->cached_bytes > CACHE_SLACK(files->settings->cache_bytes) &&
	    queue_cache_job(files, HELPER_TRIM, NULL, ""))
		files->cached_bytes = 0;
}

void files_find_mapping(struct files *files, const struct file_key *key, struct code_mapping *ret)
{
	const struct file *file;

	LOCKED(&files->lock);
	TAILQ_FOREACH(file, &files->by_use, link)
		if (streq(file->key.digest, key->digest) && streq(file->key.variant, key->variant))
			*ret = file->mapping;
}

int files_recheck(struct files *files, const struct file_key *key, const char *path)
{
	bool queued;

	LOCKED(&files->lock);
	queued = files->cache_jobs < LATE_MAX && queue_cache_job(files, HELPER_RECHECK, key, path);
	return queued ? 0 : -EBUSY;
}

static void queue_retries(struct files *files)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct file *file;

	if (now_ns < files->next_retry_ns)
		return;
	files->next_retry_ns = INT64_MAX;
	TAILQ_FOREACH(file, &files->by_use, link) {
		if (file->retry_ns > now_ns)
			files->next_retry_ns = MIN(files->next_retry_ns, file->retry_ns);
		else if (file->retry_ns)
			queue_file(files, file);
	}
}

void files_catch_up(struct files *files, int64_t deadline_ns)
{
	char events[4 * KIB];
	bool changed = false;

	while (read(files->inotify_fd, events, sizeof(events)) > 0)
		changed = true;
	LOCKED(&files->lock);
	if (changed && !files->sweep_queued)
		files->sweep_queued = queue_cache_job(files, HELPER_SWEEP, NULL, "");
	queue_retries(files);
	while (files->cache_jobs && !files->cache_jobs_waited_for)
		if (!condition_wait(&files->job_done, &files->lock, deadline_ns))
			files->cache_jobs_waited_for = files->cache_jobs;
}

bool files_next_late(struct files *files, struct late_file *ret)
{
	bool any;

	LOCKED(&files->lock);
	any = files->late.count;
	if (any)
		*ret = files->late.items[--files->late.count];
	else
		vec_free(&files->late);
	return any;
}

struct files_status files_status(struct files *files)
{
	struct files_status status = { 0 };
	const struct file *file;

	LOCKED(&files->lock);
	TAILQ_FOREACH(file, &files->by_use, link) {
		status.known++;
		status.queued += file->loading;
		status.failed += file->attempts > 0;
	}
	return status;
}
