/*
 * Grouping by sort keys. A key is a label, or something about a frame: its dso, symbol or source
 * line. Groups are numbered from 0 as they are met, so a view keeps its sums in a parallel array.
 */
#pragma once

#include "daemon/query/sums.h"
#include "lib/u64map.h"

enum sort_key {
	/* Below these come the values of `enum label`. */
	KEY_DSO = LABEL_COUNT,
	KEY_SYMBOL,
	KEY_SRCLINE,
	KEY_COUNT
};

#define KEYS_OF_CODE (LABEL_BIT(KEY_DSO) | LABEL_BIT(KEY_SYMBOL) | LABEL_BIT(KEY_SRCLINE))
#define KEYS_BY_FUNCTION (LABEL_BIT(KEY_DSO) | LABEL_BIT(KEY_SYMBOL))

/* Reads a parameter that lists sort keys, as a bit for each. Absent: *keys stays. */
int sort_keys_read(const struct query *query, const char *parameter, label_mask *keys,
		   struct error *error);

/* A place in the code, as far as the keys tell places apart. Strings; 0 where no key asks. */
struct place {
	uint32_t dso, symbol, file, srcline;
	uint32_t kernel;
};

struct group {
	uint32_t labels, place;
};

/* Zero it, and set `query` and `keys`. */
struct groups {
	struct query *query;
	label_mask keys;
	struct intern places;
	VEC(uint32_t) functions; /* By place: the innermost function there, inlined or not. */
	/* A frame has several places where calls were inlined. Runs of `pool`, by frame. */
	VEC(struct place_run) runs;
	VEC(uint32_t) pool;
	VEC(struct group) list;
	/* Each group's number plus 1: by its labels and place, or if it has no labels by place. */
	struct u64map index;
	VEC(uint64_t) by_place;
};

void groups_free(struct groups *groups);

/* What a scan must load for these keys. */
label_mask groups_labels(const struct groups *groups);
enum detail groups_detail(const struct groups *groups, bool whole_stacks);
/* Looks source lines up, if a key needs them. Call it before their frames are placed. */
int groups_prepare(struct groups *groups, const struct sums *sums, bool whole_stacks,
		   struct error *error);

/* A frame's places, innermost first; at least one. They move on the next call. NULL: no memory. */
const uint32_t *groups_places(struct groups *groups, uint32_t frame, size_t *ret_count);
/* The group of a sample's innermost frame, or -ENOMEM. Its labels are those of the keys alone. */
int64_t groups_of_sample(struct groups *groups, const struct sample *sample);

static inline const struct place *groups_place(const struct groups *groups, uint32_t place)
{
	return intern_data(&groups->places, place);
}

/* Adds a group's keys to a row. With "srcline" come "file" and "function". */
int groups_put(const struct groups *groups, const struct group *group, json_t *row);
/* A group's keys as one text, for a legend. A string of the dictionary. */
uint32_t groups_name(const struct groups *groups, uint32_t group);

/* The name of a frame's function. Frames with no name share one if their function is known. */
uint32_t function_name(struct dict *dict, uint32_t frame);
/* Adds "frames", outermost first, and "kernel_frames", the number at the end that are kernel's. */
int put_frames(json_t *object, struct dict *dict, uint32_t stack);
