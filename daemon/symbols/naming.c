/* Gives objects their lasting keys and frames their names, in fresh intervals and in history. */
#include "daemon/symbols/cache.h"
#include "daemon/symbols/inlines.h"
#include "daemon/symbols/state.h"
#include "daemon/symbols/symbols.h"

/* How long an interval, or a query's flush, waits for files that are being read. */
#define NAMING_PATIENCE_NS (3 * NS_PER_SEC)
/* Of the boot and of the code. */
#define ID_FORMAT "%s:%016" PRIx64 ":"

static int name_from_table(const struct symbols *symbols, const struct file_key *key,
			   enum cache_kind kind, const struct object_frames *frames)
{
	const char *state_dir = helpers_settings(symbols->helpers)->state_dir;
	__autoclose int fd = cache_open(state_dir, key, kind);
	__cleanup(name_table_unmap) struct name_table table = { 0 };
	struct dict *dict = frames->dict;
	struct object *object = dict_object(dict, frames->object);

	if (fd < 0 || name_table_map(fd, &table) < 0)
		return fd == -EBADMSG ? fd : -ENOENT;
	object->build_id = dict_add_string(dict, key->build_id);
	object->problem =
		table.stripped ? dict_add_string(dict, problem_word(PROBLEM_STRIPPED)) : 0;
	for (size_t i = 0; i < frames->count; i++) {
		struct frame *frame = dict_frame(dict, frames->ids[i]);
		const char *name = frame->symbol
					   ? NULL
					   : name_table_find(&table, frame->offset, &frame->start);

		if (name)
			frame->symbol = dict_add_string(dict, name);
	}
	if (!table.damaged)
		return 0;
	cache_remove(state_dir, key, kind);
	return -EBADMSG;
}

/* A debug file that came after the file was read adds to the file's own names. */
static int name_from_cache(const struct symbols *symbols, const struct file_key *key,
			   const struct object_frames *frames)
{
	int r = name_from_table(symbols, key, CACHE_DEBUG, frames), late;

	if (r != -ENOENT)
		return r;
	r = name_from_table(symbols, key, CACHE_NAMES, frames);
	late = r == -EBADMSG ? r : name_from_table(symbols, key, CACHE_HISTORY, frames);
	return late == -ENOENT ? r : late;
}

static void set_path(struct dict *dict, struct object *object, const char *path)
{
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;

	object->name = dict_add_string(dict, name[0] ? name : "[unknown]");
	object->path = dict_add_string(dict, path);
}

static void name_file(struct symbols *symbols, uint64_t id, int64_t deadline_ns,
		      const struct object_frames *frames)
{
	struct dict *dict = frames->dict;
	struct object *object = dict_object(dict, frames->object);
	struct file_state file;

	for (int tries = 0; tries < 2; tries++) {
		files_get(symbols->files, id, deadline_ns, &file);
		set_path(dict, object, file.path);
		if (file.problem)
			break;
		if (name_from_cache(symbols, &file.key, frames) == 0) {
			object->key = dict_add_format(dict, FILE_PREFIX "%s:%s",
						      file_key_format(&file.key).text, file.path);
			return;
		}
		files_reload(symbols->files, id);
	}
	object->key = dict_add_format(dict, CODE_PREFIX ID_FORMAT, symbols->boot_id, id);
	object->problem = dict_add_string(dict, problem_word(file.problem ?: PROBLEM_PENDING));
}

static void name_generated(struct symbols *symbols, uint64_t id, int64_t deadline_ns,
			   const struct object_frames *frames)
{
	struct dict *dict = frames->dict;
	struct object *object = dict_object(dict, frames->object);

	object->key = dict_add_format(dict, JIT_PREFIX ID_FORMAT "0", symbols->boot_id, id);
	object->name = dict_add_string(dict, "[jit]");
	jit_name(symbols->jit, id, frames, true, deadline_ns);
}

static void name_objects(struct symbols *symbols, struct frame_groups *groups)
{
	int64_t files_ns = NAMING_PATIENCE_NS, jit_ns = NAMING_PATIENCE_NS;

	for (struct object_frames frames = { 0 }; frame_groups_next(groups, &frames);) {
		const struct object *object = dict_object(frames.dict, frames.object);
		const char *raw = skip_prefix(dict_string(frames.dict, object->key), RAW_PREFIX);
		bool generated = object->kind == OBJECT_ANON;
		int64_t *left_ns = generated ? &jit_ns : &files_ns;
		int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + *left_ns;

		if (!raw)
			continue;
		(generated ? name_generated : name_file)(symbols, strtoull(raw, NULL, 16),
							 deadline_ns, &frames);
		*left_ns = deadline_ns - clock_ns(CLOCK_MONOTONIC);
	}
	files_tidy(symbols->files);
	jit_tidy(symbols->jit);
	inline_cache_tidy(symbols->inlines);
}

/* The raw object stays in the dictionary, with no frames. */
static void name_kernel(struct symbols *symbols, struct interval *interval)
{
	struct dict *dict = interval->dict;
	struct object raw = { .key = dict_add_string(dict, RAW_KERNEL_KEY), .kind = OBJECT_KERNEL };
	uint32_t object = dict_add_object(dict, &raw);

	if (object)
		kernel_name_frames(symbols->kernel, interval, object);
}

/* Tallies CPU samples under the topic "names", by what their innermost frame lacks. */
static void count_unnamed(struct interval *interval)
{
	uint64_t counts[PROBLEM_COUNT] = { 0 };
	const struct dict *dict = interval->dict;

	vec_foreach(sample, &interval->samples[SIGNAL_CPU]) {
		size_t depth;
		const uint32_t *stack = dict_stack(dict, sample->stack, &depth);

		counts[frame_problem(dict, depth ? stack[0] : FRAME_UNKNOWN)] += sample->count;
	}
	for (enum problem problem = 0; problem < PROBLEM_COUNT; problem++)
		interval_count(interval, COUNTER_TALLY, "names",
			       problem ? problem_word(problem) : "named", counts[problem]);
}

int symbols_name_interval(struct symbols *symbols, struct interval *interval)
{
	__cleanup(frame_groups_free) struct frame_groups groups = { 0 };
	struct dict *dict = interval->dict;
	int r;

	if (!symbols->files)
		return -EOPNOTSUPP;
	name_kernel(symbols, interval);
	r = runtimes_name_interval(symbols->runtimes, interval);
	if (r == 0)
		r = frame_groups_make(&groups, dict, NULL, dict->frames.count);
	if (r < 0)
		return r;
	name_objects(symbols, &groups);
	count_unnamed(interval);
	return dict->failed ? -ENOMEM : 0;
}

char *symbols_next_late(struct symbols *symbols)
{
	struct late_file late;
	char *key;
	int length;

	if (!symbols->files)
		return NULL;
	files_catch_up(symbols->files, clock_ns(CLOCK_MONOTONIC) + NAMING_PATIENCE_NS);
	late.id = jit_next_late(symbols->jit);
	if (late.id)
		length = asprintf(&key, JIT_PREFIX ID_FORMAT, symbols->boot_id, late.id);
	else if (!files_next_late(symbols->files, &late))
		return NULL;
	else if (late.id)
		length = asprintf(&key, CODE_PREFIX ID_FORMAT, symbols->boot_id, late.id);
	else
		length = asprintf(&key, FILE_PREFIX "%s:", file_key_format(&late.key).text);
	return length < 0 ? NULL : key;
}

static void name_stored(struct symbols *symbols, const struct object_frames *frames)
{
	struct object *object = dict_object(frames->dict, frames->object);
	const char *key = dict_string(frames->dict, object->key);
	struct file_state file;
	uint64_t file_id = id_of_object(symbols, key, CODE_PREFIX);
	uint64_t process_id = id_of_object(symbols, key, JIT_PREFIX);

	if (file_id) {
		files_get(symbols->files, file_id, 0, &file);
		if (file.problem)
			object->problem = dict_add_string(frames->dict, problem_word(file.problem));
		else if (name_from_cache(symbols, &file.key, frames) < 0)
			return;
		set_path(frames->dict, object, file.path);
	} else if (process_id) {
		jit_name(symbols->jit, process_id, frames, false,
			 clock_ns(CLOCK_MONOTONIC) + NAMING_PATIENCE_NS);
	} else if (symbols->files && file_key_of_object(key, &file.key)) {
		name_from_cache(symbols, &file.key, frames);
	}
}

int symbols_name_stored(struct symbols *symbols, struct dict *dict, uint32_t object)
{
	__cleanup(frame_groups_free) struct frame_groups groups = { 0 };
	int r = frame_groups_make(&groups, dict, NULL, dict->frames.count);

	for (struct object_frames frames = { 0 }; r == 0 && frame_groups_next(&groups, &frames);)
		if (frames.object == object)
			name_stored(symbols, &frames);
	return dict->failed ? -ENOMEM : r;
}
