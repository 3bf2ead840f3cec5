#include "daemon/symbols/runtimes/stacks.h"

#include "lib/hash.h"

#define STACK_MAX_DEPTH 1024
#define SOURCE_KEY_PREFIX "source:"
#define SOURCE_LINE_BITS 24

struct renamer {
	struct dict *dict;
	struct name_cache *names;
	VEC(struct runtime_build) builds;
	struct u64map
		build_index;   /* By the id of an object that is a runtime's code or its frames. */
	struct u64map by_file; /* The same, by the code id of the runtime's file. */
	struct u64map replacements; /* By a frame's id: its frames, as a stack. */
	struct u64map stacks;	    /* By a stack's id. */
};

static void renamer_free(struct renamer *renamer)
{
	vec_free(&renamer->builds);
	u64map_free(&renamer->build_index);
	u64map_free(&renamer->by_file);
	u64map_free(&renamer->replacements);
	u64map_free(&renamer->stacks);
}

/* Files such as __init__.py and index.js are everywhere, so the folder is part of the name. */
static const char *short_name(const char *path)
{
	const char *slash = strrchr(path, '/');
	const char *before = slash ? memrchr(path, '/', (size_t)(slash - path)) : NULL;

	return before ? before + 1 : path;
}

/* Its object and offset depend only on its text, so it is the same frame in every process. */
static uint32_t add_source_frame(struct dict *dict, const char *language,
				 struct source_frame source)
{
	struct object object = {
		.key = dict_add_format(dict, SOURCE_KEY_PREFIX "%s:%s", language, source.file),
		.name = source.file[0] ? dict_add_string(dict, short_name(source.file))
				       : dict_add_format(dict, "[%s]", language),
		.path = dict_add_string(dict, source.file),
		.kind = OBJECT_SOURCE,
		.runtime = dict_add_string(dict, language),
	};
	uint64_t start = hash_bytes(source.name, strlen(source.name)) >>
			 (1 + SOURCE_LINE_BITS) << SOURCE_LINE_BITS;

	return dict_add_named_frame(
		dict, (struct frame){
			      .object = dict_add_object(dict, &object),
			      .symbol = dict_add_string(dict, source.name),
			      .offset = start + (source.line >> SOURCE_LINE_BITS ? 0 : source.line),
			      .start = start,
		      });
}

/* The frames for a raw managed one; for a runtime's own, the name of its part or nothing. */
static uint32_t find_replacement(struct renamer *renamer, const struct runtime_build *build,
				 struct frame frame)
{
	const char *language = runtime_language(build->layout.kind) ?: "unknown";
	enum object_kind kind = dict_object(renamer->dict, frame.object)->kind;
	struct source_frame sources[INLINED_MAX];
	uint32_t frames[INLINED_MAX];
	int count =
		kind == OBJECT_SOURCE ? name_cache_get(renamer->names, frame.offset, sources) : 0;

	if (count < 0) {
		sources[0] = (struct source_frame){ UNNAMED_MANAGED_FRAME, "", 0 };
		count = 1;
	}
	for (size_t i = 0; kind == OBJECT_FILE && !count && i < build->part_count; i++)
		if (frame.offset >= build->parts[i].start && frame.offset < build->parts[i].end)
			sources[count++] = (struct source_frame){ build->parts[i].name, "", 0 };
	for (int i = 0; i < count; i++)
		frames[i] = add_source_frame(renamer->dict, language, sources[i]);
	return dict_add_stack(renamer->dict, frames, (size_t)count);
}

static uint32_t replacement_of(struct renamer *renamer, uint32_t id)
{
	const struct frame frame = *dict_frame(renamer->dict, id);
	const uint64_t *index = u64map_find(&renamer->build_index, frame.object);
	const uint64_t *known = index ? u64map_find(&renamer->replacements, id) : NULL;
	uint32_t list;

	if (!index || known)
		return known ? (uint32_t)*known : 0;
	list = find_replacement(renamer, &renamer->builds.items[*index], frame);
	u64map_set(&renamer->replacements, id, list);
	return list;
}

static bool is_raw_managed(const struct dict *dict, uint32_t frame)
{
	return dict_object(dict, dict_frame(dict, frame)->object)->kind == OBJECT_SOURCE;
}

static uint32_t rename_stack(struct renamer *renamer, uint32_t stack)
{
	uint32_t old[STACK_MAX_DEPTH], frames[STACK_MAX_DEPTH + INLINED_MAX + 1], last_part = 0;
	struct dict *dict = renamer->dict;
	size_t depth, count = 0, outermost = 0, i;
	const uint32_t *stored = dict_stack(dict, stack, &depth);

	depth = MIN(depth, STACK_MAX_DEPTH);
	memcpy(old, stored, depth * sizeof(*old));
	for (i = 0; i < depth; i++)
		if (is_raw_managed(dict, old[i]))
			outermost = i + 1;
	if (!outermost)
		return stack;
	for (i = 0; i < depth && count < STACK_MAX_DEPTH; i++) {
		uint32_t list = i < outermost ? replacement_of(renamer, old[i]) : 0;
		bool managed = is_raw_managed(dict, old[i]);
		size_t size;
		const uint32_t *added = dict_stack(dict, list, &size);

		if (!managed)
			frames[count++] = old[i];
		/* A part is named once, however many of its functions are on the stack. */
		if (managed || (list && list != last_part)) {
			memcpy(frames + count, added, size * sizeof(*added));
			count += size;
			last_part = managed ? 0 : list;
		}
	}
	if (i < depth || count > STACK_MAX_DEPTH) {
		count = STACK_MAX_DEPTH;
		frames[count - 1] = FRAME_TRUNCATED;
	}
	return dict_add_stack(dict, frames, count);
}

static uint32_t stack_of(void *data, uint32_t stack)
{
	struct renamer *renamer = data;
	const uint64_t *known = u64map_find(&renamer->stacks, stack);
	uint32_t renamed = known ? (uint32_t)*known : rename_stack(renamer, stack);

	u64map_set(&renamer->stacks, stack, renamed);
	return renamed;
}

bool stack_has_unnamed_function(const struct dict *dict, uint32_t stack)
{
	size_t depth;
	const uint32_t *frames = dict_stack(dict, stack, &depth);

	for (size_t i = 0; i < depth; i++)
		if (dict_frame_is_managed(dict, frames[i]) &&
		    streq(dict_string(dict, dict_frame(dict, frames[i])->symbol),
			  UNNAMED_MANAGED_FRAME))
			return true;
	return false;
}

/* Tallies the CPU samples that have managed frames, by whether all of those have names. */
static void count_unnamed(struct interval *interval)
{
	const struct dict *dict = interval->dict;
	uint64_t counts[2] = { 0 };

	vec_foreach(sample, &interval->samples[SIGNAL_CPU]) {
		size_t depth;
		const uint32_t *frames = dict_stack(dict, sample->stack, &depth);

		if (dict_managed_frame(dict, frames, depth))
			counts[stack_has_unnamed_function(dict, sample->stack)] += sample->count;
	}
	interval_count(interval, COUNTER_TALLY, "languages", "named", counts[false]);
	interval_count(interval, COUNTER_TALLY, "languages", "unnamed", counts[true]);
}

int stacks_name_managed(struct interval *interval, struct builds *builds, struct name_cache *names,
			uint64_t (*file_of)(void *data, uint64_t managed_id), void *data)
{
	__cleanup(renamer_free) struct renamer renamer = { interval->dict, .names = names };
	struct dict *dict = interval->dict;
	bool any_managed = false;

	for (uint32_t id = 1; id < dict->objects.count; id++) {
		struct object *object = dict_object(dict, id);
		const char *key = dict_string(dict, object->key);
		const char *managed = skip_prefix(key, MANAGED_KEY_PREFIX),
			   *raw = skip_prefix(key, RAW_PREFIX);
		uint64_t code = managed ? file_of(data, strtoull(managed, NULL, 16))
					: strtoull(raw ?: "", NULL, 16);
		struct runtime_build build = { 0 };
		uint64_t *index;

		if (!builds_get(builds, code, &build) && !managed)
			continue;
		if (!managed)
			object->runtime =
				dict_add_string(dict, runtime_language(build.layout.kind));
		any_managed |= managed != NULL;
		index = u64map_slot(&renamer.by_file, build.layout.file);
		if (index && !*index && vec_push(&renamer.builds, build) == 0)
			*index = renamer.builds.count;
		if (!index || !*index || u64map_set(&renamer.build_index, id, *index - 1) < 0)
			return -ENOMEM;
	}
	if (any_managed) {
		interval_replace_stacks(interval, stack_of, &renamer);
		count_unnamed(interval);
	}
	return dict->failed ? -ENOMEM : 0;
}
