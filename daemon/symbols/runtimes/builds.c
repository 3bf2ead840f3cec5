#include "daemon/symbols/runtimes/builds.h"

#include <sys/mman.h>

#include "include/bpf/runtimes/php.h"
#include "include/bpf/runtimes/python.h"
#include "include/bpf/runtimes/ruby.h"
#include "lib/lock.h"
#include "lib/log.h"
#include "lib/u64map.h"

#define CODE_MAX 4096
#define BUILDS_MAX 64
#define FORGET_AFTER_NS (30 * NS_PER_MIN)
/* A try that finds nothing is repeated, each time four times as late. */
#define FIRST_RETRY_NS (2 * NS_PER_SEC)
#define RETRY_DOUBLINGS_MAX 10

static const struct {
	const char *name, *language;
} kinds[RUNTIME_KIND_COUNT] = {
	[RUNTIME_PYTHON] = { "CPython", "python" },
	[RUNTIME_JAVA] = { "HotSpot", "java" },
	[RUNTIME_JAVASCRIPT] = { "V8", "javascript" },
	[RUNTIME_RUBY] = { "Ruby", "ruby" },
	[RUNTIME_PHP] = { "PHP", "php" },
};

/* A large file, or the JIT code of a process. */
struct code {
	int64_t seen_ns, retry_ns; /* The second is INT64_MAX once there is an answer. */
	uint32_t tries;
	uint64_t file; /* The runtime that BPF has been told this code belongs to, or 0. */
	struct runtime_build *build; /* If it is a runtime's file. */
	char *path;
};

struct builds {
	const struct symbols_hooks *hooks;
	struct helper_pool *pool;
	jit_found_fn jit_found;
	void *data;
	pthread_mutex_t lock; /* Over the rest. */
	struct u64map code;
	size_t build_count;
	int64_t expired_ns;
};

struct job {
	struct builds *builds;
	struct code_notice notice;
};

const char *runtime_language(uint64_t kind)
{
	return kinds[kind].language;
}

bool runtime_strip_position(uint64_t kind, uint64_t words[2])
{
	if (kind == RUNTIME_PYTHON)
		words[1] &= ~PYTHON_POSITION_MASK;
	else if (kind == RUNTIME_RUBY)
		words[0] &= (UINT64_C(1) << RUBY_ADDRESS_BITS) - 1;
	else if (kind == RUNTIME_PHP)
		words[0] = (union php_place){ words[0] }.address_in_words;
	return kind == RUNTIME_PYTHON || kind == RUNTIME_RUBY || kind == RUNTIME_PHP;
}

static struct code *code_at(uint64_t value)
{
	return (struct code *)(uintptr_t)value; /* NOLINT(performance-no-int-to-ptr) */
}

static struct code *find(const struct builds *builds, uint64_t id)
{
	const uint64_t *value = u64map_find(&builds->code, id);

	return value ? code_at(*value) : NULL;
}

static void code_free(struct builds *builds, struct code *code)
{
	builds->build_count -= code->build != NULL;
	free(code->build);
	free(code->path);
	free(code);
}

struct builds *builds_new(const struct symbols_hooks *hooks, struct helper_pool *pool,
			  jit_found_fn jit_found, void *data)
{
	struct builds *builds = malloc(sizeof(*builds));

	if (builds)
		*builds = (struct builds){ hooks, pool, jit_found, data,
					   .lock = PTHREAD_MUTEX_INITIALIZER };
	return builds;
}

void builds_free(struct builds *builds)
{
	if (!builds)
		return;
	u64map_foreach(entry, &builds->code)
		code_free(builds, code_at(entry->value));
	u64map_free(&builds->code);
	free(builds);
}

/* Notes that code was seen. True if it is to be looked at now. */
static bool is_due(struct builds *builds, uint64_t id, const char *path)
{
	LOCKED(&builds->lock);
	struct code *code = find(builds, id);

	if (!code && builds->code.count < CODE_MAX) {
		code = calloc(1, sizeof(*code));
		if (code && u64map_set(&builds->code, id, (uintptr_t)code) < 0)
			free(TAKE(code));
	}
	if (!code)
		return false;
	if (!code->path && path[0])
		code->path = strdup(path);
	code->seen_ns = clock_ns(CLOCK_MONOTONIC);
	if (code->seen_ns < code->retry_ns)
		return false;
	code->retry_ns =
		code->seen_ns + (FIRST_RETRY_NS << MIN(2 * code->tries, RETRY_DOUBLINGS_MAX));
	code->tries++;
	return true; /* NOLINT(clang-analyzer-unix.Malloc): the map keeps it. */
}

/* Has an opener write the result of an operation on some code. Returns its size. */
static ssize_t ask(const struct builds *builds, struct helper *opener,
		   enum helper_operation operation, const struct code_notice *notice, void *result,
		   size_t size)
{
	__autoclose int fd = memfd_create("runtime", MFD_CLOEXEC);
	struct helper_call call = HELPER_CALL(operation);

	call.request.mapping = notice->mapping;
	snprintf(call.request.path, sizeof(call.request.path), "%s", notice->path);
	call.fds[0] = builds->hooks->identify_program(builds->hooks->data);
	call.fds[1] = fd;
	return fd < 0 || call.fds[0] < 0 || helper_call(opener, &call) < 0
		       ? -1
		       : pread(fd, result, size, 0);
}

static void make_safe(struct runtime_build *build, uint64_t file)
{
	build->version[sizeof(build->version) - 1] = '\0';
	build->unsupported[sizeof(build->unsupported) - 1] = '\0';
	build->part_count = MIN(build->part_count, BUILD_PARTS_MAX);
	for (size_t i = 0; i < build->part_count; i++)
		build->parts[i].name[sizeof(build->parts[i].name) - 1] = '\0';
	if (build->layout.kind >= RUNTIME_KIND_COUNT)
		build->layout.kind = RUNTIME_NONE;
	build->layout.file = file;
	build->layout.base = 0;
}

/* Records what a file is. True if BPF is to be told of it. */
static bool keep_build(struct builds *builds, const struct runtime_build *build)
{
	LOCKED(&builds->lock);
	struct code *code = find(builds, build->layout.file);

	if (!code || code->build || (build->layout.kind && builds->build_count == BUILDS_MAX))
		return false;
	code->retry_ns = INT64_MAX;
	code->build = build->layout.kind ? malloc(sizeof(*build)) : NULL;
	if (!code->build)
		return false;
	*code->build = *build;
	builds->build_count++;
	code->file = build->unsupported[0] ? 0 : build->layout.file;
	return code->file;
}

static void refuse_build(struct builds *builds, uint64_t file, const char *reason)
{
	LOCKED(&builds->lock);
	struct code *code = find(builds, file);

	log_warning("frames of %s cannot be read: %s",
		    runtime_language(code && code->build ? code->build->layout.kind : RUNTIME_NONE)
			    ?: "a runtime",
		    reason);
	if (code && code->build)
		snprintf(code->build->unsupported, sizeof(code->build->unsupported), "%.*s",
			 (int)sizeof(code->build->unsupported) - 1, reason);
}

static void inspect_file(struct builds *builds, struct helper *opener,
			 const struct code_notice *notice)
{
	const struct symbols_hooks *hooks = builds->hooks;
	struct error error = { 0 };
	struct runtime_build build;
	int r;

	if (ask(builds, opener, HELPER_INSPECT_RUNTIME, notice, &build, sizeof(build)) !=
	    sizeof(build))
		return;
	make_safe(&build, notice->mapping.id);
	r = keep_build(builds, &build)
		    ? hooks->offer_runtime(hooks->data, notice->mapping.id, &build.layout, &error)
		    : 0;
	if (r < 0)
		refuse_build(builds, notice->mapping.id, error_text(&error, r));
}

static bool is_supported(struct builds *builds, uint64_t file)
{
	LOCKED(&builds->lock);
	const struct code *code = find(builds, file);

	return code && code->file;
}

static bool is_answered(struct builds *builds, uint64_t file)
{
	LOCKED(&builds->lock);
	const struct code *code = find(builds, file);

	return code && code->retry_ns == INT64_MAX;
}

/* A stack in JIT code may never reach the runtime's file, so the process's mappings tell. */
static void inspect_process(struct builds *builds, struct helper *opener,
			    const struct code_mapping *process)
{
	struct code_notice notice = { .mapping = *process };
	struct mapped_file files[MAPPED_FILES_MAX];
	ssize_t size = ask(builds, opener, HELPER_LIST_MAPPED_FILES, &notice, files, sizeof(files));

	for (ssize_t i = 0; i < size / (ssize_t)sizeof(*files); i++) {
		notice.mapping.id = files[i].id;
		notice.mapping.start = files[i].start;
		notice.mapping.end = files[i].end;
		/* Even if another thread is at it: the answer is needed now. */
		if (is_due(builds, files[i].id, "") || !is_answered(builds, files[i].id))
			inspect_file(builds, opener, &notice);
		if (is_supported(builds, files[i].id))
			builds->jit_found(builds->data, process, files[i].id, files[i].base);
	}
}

static void run_job(void *argument, struct helper *opener)
{
	__autofree struct job *job = argument;

	if (job->notice.kind == OBJECT_ANON)
		inspect_process(job->builds, opener, &job->notice.mapping);
	else
		inspect_file(job->builds, opener, &job->notice);
}

void builds_code_seen(struct builds *builds, const struct code_notice *notice)
{
	const struct code_mapping *mapping = &notice->mapping;
	struct job *job;

	if (notice->kind != OBJECT_ANON && mapping->end - mapping->start < RUNTIME_LEAST_CODE_BYTES)
		return;
	job = is_due(builds, mapping->id, notice->path) ? malloc(sizeof(*job)) : NULL;
	if (!job)
		return;
	*job = (struct job){ builds, *notice };
	if (!helper_pool_post(builds->pool, false, run_job, job))
		free(job);
}

void builds_offer_jit(struct builds *builds, uint64_t id, const struct runtime_layout *layout)
{
	struct error error;
	bool offered = builds->hooks->offer_runtime(builds->hooks->data, id, layout, &error) == 0;
	LOCKED(&builds->lock);
	struct code *code = find(builds, id);

	if (code && offered) {
		code->file = layout->file;
		code->retry_ns = INT64_MAX;
	}
}

/* Forgets one piece of code that is stale, and says if BPF knows of it. False if there is none. */
static bool forget_one(struct builds *builds, uint64_t *ret_id, bool *ret_offered)
{
	LOCKED(&builds->lock);
	/* When the table is crowded, what was not met in the last minute must make room. */
	int64_t age_ns =
		builds->code.count > RUNTIME_LAYOUTS_MAX / 2 || builds->build_count > BUILDS_MAX / 2
			? NS_PER_MIN
			: FORGET_AFTER_NS;

	u64map_foreach(entry, &builds->code) {
		struct code *code = code_at(entry->value), *file = find(builds, code->file);

		if (file) /* JIT code keeps its runtime's file known. */
			file->seen_ns = MAX(file->seen_ns, code->seen_ns);
	}
	u64map_foreach(entry, &builds->code) {
		struct code *code = code_at(entry->value);

		if (builds->expired_ns - code->seen_ns < age_ns)
			continue;
		*ret_id = entry->key;
		*ret_offered = code->file;
		code_free(builds, code);
		u64map_remove(&builds->code, *ret_id);
		return true;
	}
	return false;
}

static void expire(void *argument, struct helper *opener)
{
	struct builds *builds = argument;
	struct error error;
	bool offered;
	uint64_t id;

	while (forget_one(builds, &id, &offered))
		if (offered)
			builds->hooks->offer_runtime(builds->hooks->data, id, NULL, &error);
}

void builds_expire(struct builds *builds)
{
	LOCKED(&builds->lock);
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (now_ns - builds->expired_ns < NS_PER_MIN || !builds->code.count)
		return;
	builds->expired_ns = now_ns;
	helper_pool_post(builds->pool, false, expire, builds);
}

bool builds_get(struct builds *builds, uint64_t id, struct runtime_build *ret)
{
	LOCKED(&builds->lock);
	struct code *code = find(builds, id);
	struct code *file = code && code->file ? find(builds, code->file) : NULL;

	/* A sleeping thread's stack is in every interval, but BPF announces its code only once. */
	if (file)
		code->seen_ns = file->seen_ns = clock_ns(CLOCK_MONOTONIC);
	if (file && file->build)
		*ret = *file->build;
	return file && file->build;
}

json_t *builds_status(struct builds *builds)
{
	LOCKED(&builds->lock);
	json_auto_t *list = json_array();

	u64map_foreach(entry, &builds->code) {
		const struct code *code = code_at(entry->value);
		const struct runtime_build *build = code->build;

		if (build &&
		    json_push(list,
			      json_pack("{ss ss so so so?}", "name", kinds[build->layout.kind].name,
					"language", kinds[build->layout.kind].language, "version",
					json_clean_string(build->version), "path",
					json_clean_string(code->path ?: ""), "unsupported",
					build->unsupported[0]
						? json_clean_string(build->unsupported)
						: NULL)) < 0)
			return NULL;
	}
	return TAKE(list);
}
