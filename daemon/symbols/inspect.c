/* Questions about code that are answered when they are asked, each by an opener of its own. */
#include <elf.h>
#include <sys/mman.h>

#include "daemon/symbols/describe.h"
#include "daemon/symbols/symbols.h"
#include "lib/file.h"
#include "lib/u64map.h"

static int read_file_function(struct symbols *symbols, const struct credentials *asker,
			      const struct dict *dict, const struct frame *frame,
			      struct function_code *ret, struct error *error)
{
	const struct object *object = dict_object(dict, frame->object);
	const char *path = dict_string(dict, object->path ?: object->name);
	__cleanup(helper_stop) struct helper helper = { symbols->helpers, .for_query = true };
	struct helper_call call = HELPER_CALL(HELPER_READ_FUNCTION);
	__autoclose int fd = memfd_create("code", MFD_CLOEXEC);
	int r = fd < 0 ? -errno : HELPER_GONE;

	call.fds[0] = fd;
	call.request.asker = *asker;
	call.request.offset = frame->offset;
	if (fd >= 0 && describe_file(symbols, dict, object, &call.request))
		r = helper_call(&helper, &call);
	if (r == -EACCES)
		return error_set(error, -EPERM,
				 "you may not read %s, so its code is not shown; use sudo", path);
	if (r == HELPER_GONE)
		return error_set(error, r,
				 "%s is gone or has changed since it was sampled, so its code "
				 "cannot be shown; put that build back, or pick a later window",
				 path);
	if (r == -ENOENT)
		return error_set(error, r,
				 "no symbol of %s says where this function ends; install its debug "
				 "package",
				 path);
	*ret = (struct function_code){ .address = call.reply.value,
				       .machine = call.reply.machine,
				       .names_hidden = call.reply.names_hidden };
	if (r == 0)
		r = fd_read_all(fd, FUNCTION_MAX_BYTES, (char **)&ret->bytes, &ret->size);
	return r < 0 ? error_set(error, r, "cannot read %s: %s", path, helper_failure(r)) : 0;
}

bool symbols_may_read(struct symbols *symbols, const struct credentials *asker, const char *path,
		      uint64_t inode)
{
	__cleanup(helper_stop) struct helper helper = { symbols->helpers, .for_query = true };
	struct helper_call call = HELPER_CALL(HELPER_FILE_ACCESS);

	call.request.asker = *asker;
	call.request.offset = inode;
	snprintf(call.request.path, sizeof(call.request.path), "%s", path);
	return asker->uid == 0 || helper_call(&helper, &call) == 0;
}

static bool may_read_kernel(struct symbols *symbols, const struct credentials *asker,
			    const struct dict *dict, const struct object *object)
{
	__cleanup(helper_stop) struct helper helper = { symbols->helpers, .for_query = true };
	struct helper_call call = HELPER_CALL(HELPER_KERNEL_ACCESS);

	call.request.asker = *asker;
	describe_kernel(dict, object, &call.request);
	return asker->uid == 0 || helper_call(&helper, &call) == 0;
}

static int read_kernel_function(struct symbols *symbols, const struct credentials *asker,
				const struct dict *dict, const struct frame *frame,
				struct function_code *ret, struct error *error)
{
	extern const Elf64_Ehdr __ehdr_start; /* This program's own header, from the linker. */
	const struct object *object = dict_object(dict, frame->object);
	const char *key = dict_string(dict, object->key), *name = dict_string(dict, object->name);
	__autofree uint8_t *bytes = NULL;
	uint64_t address;
	size_t size;
	int r;

	if (!symbols->kernel)
		return error_set(error, -EOPNOTSUPP,
				 "the code of %s is read from the running kernel; ask the daemon "
				 "that collected these samples",
				 name);
	if (skip_prefix(key, STUB_PREFIX))
		return error_set(error, -EOPNOTSUPP,
				 "code in %s is made anew each time it is loaded, so it cannot be "
				 "shown; try `bpftool prog dump jited`",
				 name);
	if (!may_read_kernel(symbols, asker, dict, object))
		return error_set(error, -EPERM,
				 "you may read neither the file of %s nor its debug file, so its "
				 "code is not shown; use sudo",
				 name);
	if (kernel_locate(symbols->kernel, key, frame->start, &address, &size) < 0)
		return error_set(error, -ESTALE,
				 "the build of %s that was sampled is not loaded now, so its code "
				 "cannot be shown; load it again, or pick a later window",
				 name);
	size = MIN(size, FUNCTION_MAX_BYTES);
	bytes = malloc(size);
	r = bytes ? symbols->hooks.read_kernel(symbols->hooks.data, address, bytes, size) : -ENOMEM;
	if (r < 0)
		return error_set(error, r,
				 "cannot read the code of %s: %s; is the kernel locked down?", name,
				 strerror(-r));
	*ret = (struct function_code){ TAKE(bytes), size, frame->start, __ehdr_start.e_machine,
				       .live_address = address };
	return 0;
}

int symbols_read_function(struct symbols *symbols, const struct credentials *asker,
			  const struct dict *dict, uint32_t frame, struct function_code *ret,
			  struct error *error)
{
	const struct frame *it = dict_frame(dict, frame);
	enum object_kind kind = dict_object(dict, it->object)->kind;

	if (kind == OBJECT_KERNEL)
		return read_kernel_function(symbols, asker, dict, it, ret, error);
	if (kind == OBJECT_FILE || kind == OBJECT_VDSO)
		return read_file_function(symbols, asker, dict, it, ret, error);
	return error_set(error, -EOPNOTSUPP,
			 "this code was generated at run time, and profd keeps no copy of it; use "
			 "the runtime's own disassembler");
}

/* Adds lines whose `frame` is the frame's id. Failing to read a file only leaves its lines out. */
static int object_lines(struct symbols *symbols, const struct credentials *asker,
			struct helper *helper, const struct object_frames *frames,
			struct source_lines *lines)
{
	struct dict *dict = frames->dict;
	__cleanup(records_free) struct records answers = { 0 };
	struct helper_call call = HELPER_CALL(HELPER_SOURCE_LINES);

	call.request.asker = *asker;
	if (describe_dwarf(symbols, dict, frames->object, &call.request))
		frames_ask(frames, helper, &call, &answers);
	lines->owner = (uid_t)call.reply.value;
	vec_foreach(answer, &answers.list) {
		struct source_line line = { frames->ids[answer->index],
					    dict_add_string(dict, answer->name),
					    dict_add_string(dict, answer->file), answer->number };

		if (vec_push(&lines->list, line) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Each frame's lines are together in `found`. */
static int arrange_lines(const struct dict *dict, const struct source_lines *found,
			 const uint32_t *frames, size_t count, struct source_lines *ret)
{
	__cleanup(u64map_free) struct u64map first = { 0 };
	const struct source_line *items = found->list.items;

	for (size_t i = found->list.count; i--;)
		if (u64map_set(&first, items[i].frame, i) < 0)
			return -ENOMEM;
	for (size_t index = 0; index < count; index++) {
		const uint64_t *start = u64map_find(&first, frames[index]);

		for (size_t i = start ? *start : SIZE_MAX;
		     i < found->list.count && items[i].frame == frames[index]; i++) {
			struct source_line line = items[i];

			/* DWARF may know the outermost function by another of its names. */
			if (i + 1 == found->list.count || items[i + 1].frame != line.frame)
				line.function =
					dict_frame(dict, line.frame)->symbol ?: line.function;
			line.frame = index;
			if (vec_push(&ret->list, line) < 0)
				return -ENOMEM;
		}
	}
	return 0;
}

int symbols_source_lines(struct symbols *symbols, const struct credentials *asker,
			 struct dict *dict, const uint32_t *frames, size_t count,
			 struct source_lines *ret)
{
	int64_t deadline_ns =
		clock_ns(CLOCK_MONOTONIC) + helpers_settings(symbols->helpers)->timeout_ns;
	__cleanup(helper_stop) struct helper helper = { symbols->helpers, .for_query = true };
	__cleanup(frame_groups_free) struct frame_groups groups = { 0 };
	__cleanup(vec_free) struct source_lines found = { 0 };
	int r = frame_groups_make(&groups, dict, frames, count);

	*ret = (struct source_lines){ 0 };
	for (struct object_frames group = { 0 }; r == 0 &&
						 clock_ns(CLOCK_MONOTONIC) < deadline_ns &&
						 frame_groups_next(&groups, &group);)
		r = object_lines(symbols, asker, &helper, &group, &found);
	if (r == 0)
		r = dict->failed ? -ENOMEM : arrange_lines(dict, &found, frames, count, ret);
	if (r < 0)
		vec_free(&ret->list);
	ret->owner = found.owner;
	return r;
}
