/*
 * The one shape of profile data. A dictionary numbers strings, objects, frames, stacks and label
 * sets; a `struct sample` is a row that refers to them. Collectors fill one for each interval, a
 * scan of the store fills one for each query, and the CLI rebuilds one to draw and export from.
 *
 * Id 0 always exists: the empty string, stack and label set, and the [unknown] object and frame.
 * A function that adds and runs out of memory returns 0 and sets `failed`, so callers check once,
 * at the end. Every string is cleaned on its way in (lib/text.h) and never moves.
 */
#pragma once

#include "lib/intern.h"
#include "lib/signals.h"

/* The store keeps these numbers: add new ones at the end. */
enum object_kind {
	OBJECT_PSEUDO, /* Holds the frames [unknown], [truncated] and [other]. */
	OBJECT_KERNEL, /* The kernel, a module or BPF code. */
	OBJECT_FILE,
	OBJECT_VDSO,
	OBJECT_ANON, /* One process's anonymous memory: JIT code. */
	/*
	 * A source file of a language that a runtime executes. Its frames are called managed. Their
	 * `start` is a hash of the function's name, and `offset - start` is the line.
	 */
	OBJECT_SOURCE,
};

/* Something that holds code. */
struct object {
	uint32_t key; /* Equal keys mean the same code, in any interval and boot. */
	/* The "dso": "libc.so.6", "[kernel]", "[nfs]", "[bpf]", "[vdso]", "[jit]". */
	uint32_t name;
	uint32_t path, build_id;
	uint32_t problem; /* Why frames lack names, as a short word ("stripped"); 0 if none do. */
	enum object_kind kind;
	/* "python", for a source file in that language and for its runtime's own code; else 0. */
	uint32_t runtime;
};

struct frame {
	uint32_t object;
	uint32_t symbol; /* Demangled; 0 if the frame has no name. */
	/*
	 * In a file, the file offset; in the kernel, the distance from the start of the object, so
	 * that no address shows. A caller's is its return address less 1: inside the call.
	 */
	uint64_t offset;
	uint64_t start; /* The offset of the function, if it has a name. */
};

struct sample {
	uint32_t labels, stack;
	uint64_t count;
	/* In the signal's unit: the sum, and the largest one if it is known. */
	uint64_t value, max;
};

struct dict {
	struct intern strings, stacks, label_sets, object_keys, frame_keys;
	VEC(struct object) objects;
	VEC(struct frame) frames;
	bool failed;
};

#define FRAME_UNKNOWN 0
#define FRAME_TRUNCATED 1 /* The outermost frame of a stack that was cut short. */
#define FRAME_OTHER 2	  /* Stands for callers that a roll-up folded away. */

struct dict *dict_new(void);
void dict_free(struct dict *dict);
DEFINE_CLEANUP(struct dict *, dict_free)
/* Memory in use. */
size_t dict_bytes(const struct dict *dict);

uint32_t dict_add_string(struct dict *dict, const char *text);
/* For text in a fixed field, which may lack its NUL. */
uint32_t dict_add_field(struct dict *dict, const char *text, size_t size);
uint32_t dict_add_format(struct dict *dict, const char *format, ...) PRINTF(2, 3);
/* An object is found by its key and a frame by its object and offset; the first one added stays. */
uint32_t dict_add_object(struct dict *dict, const struct object *object);
uint32_t dict_add_frame(struct dict *dict, const struct frame *frame);
/*
 * Over time one place can have had several names: none and then one, or two where generated code
 * was replaced. This names a frame that had no name, and keeps different names apart.
 */
uint32_t dict_add_named_frame(struct dict *dict, struct frame frame);
/* Innermost first: kernel frames, then user frames. */
uint32_t dict_add_stack(struct dict *dict, const uint32_t *frames, size_t depth);
uint32_t dict_add_labels(struct dict *dict, const struct labels *labels);

static inline const char *dict_string(const struct dict *dict, uint32_t id)
{
	return intern_data(&dict->strings, id);
}

/* Objects and frames move when more are added. */
static inline struct object *dict_object(const struct dict *dict, uint32_t id)
{
	return &dict->objects.items[id];
}

static inline struct frame *dict_frame(const struct dict *dict, uint32_t id)
{
	return &dict->frames.items[id];
}

static inline const uint32_t *dict_stack(const struct dict *dict, uint32_t id, size_t *ret_depth)
{
	*ret_depth = intern_size(&dict->stacks, id) / sizeof(uint32_t);
	return intern_data(&dict->stacks, id);
}

static inline const struct labels *dict_labels(const struct dict *dict, uint32_t id)
{
	return intern_data(&dict->label_sets, id);
}

/* One label's text; "" if it is not set. */
static inline const char *dict_label(const struct dict *dict, uint32_t labels, enum label label)
{
	return dict_string(dict, dict_labels(dict, labels)->value[label]);
}

static inline bool dict_frame_is_kernel(const struct dict *dict, uint32_t frame)
{
	return dict_object(dict, dict_frame(dict, frame)->object)->kind == OBJECT_KERNEL;
}

static inline bool dict_frame_is_managed(const struct dict *dict, uint32_t frame)
{
	return dict_object(dict, dict_frame(dict, frame)->object)->kind == OBJECT_SOURCE;
}

/* Whether a frame is in a runtime's own native code: its file, or the code that it generated. */
static inline bool dict_frame_is_runtime(const struct dict *dict, uint32_t frame)
{
	const struct object *object = dict_object(dict, dict_frame(dict, frame)->object);

	return object->runtime && object->kind != OBJECT_SOURCE;
}

/* The line of a managed frame, or 0 if it is not known. */
static inline uint32_t dict_frame_line(const struct dict *dict, uint32_t frame)
{
	return (uint32_t)(dict_frame(dict, frame)->offset - dict_frame(dict, frame)->start);
}

/* The innermost managed frame of a stack, or 0 if it has none. */
static inline uint32_t dict_managed_frame(const struct dict *dict, const uint32_t *frames,
					  size_t depth)
{
	for (size_t i = 0; i < depth; i++)
		if (dict_frame_is_managed(dict, frames[i]))
			return frames[i];
	return 0;
}

/* The string to show for a frame: its symbol, or else "[DSO+0xOFFSET]". */
uint32_t dict_frame_name(struct dict *dict, uint32_t frame);
