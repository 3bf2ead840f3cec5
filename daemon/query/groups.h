/* Grouping by sort keys. A key is a label, or a frame's DSO, symbol or source line. */
#pragma once

#include "daemon/query/sums.h"

enum sort_key {
	/* Below these come the values of `enum label`. */
	KEY_DSO = LABEL_COUNT,
	KEY_SYMBOL,
	KEY_SRCLINE,
	KEY_COUNT
};

#define KEYS_OF_CODE (LABEL_BIT(KEY_DSO) | LABEL_BIT(KEY_SYMBOL) | LABEL_BIT(KEY_SRCLINE))
#define KEYS_BY_FUNCTION (LABEL_BIT(KEY_DSO) | LABEL_BIT(KEY_SYMBOL))

/* The two labels left out have too many values to group by, and are of no use as text. */
#define SORT_KEYS                                                                                  \
	((LABEL_BIT(KEY_COUNT) - 1) & ~LABEL_BIT(LABEL_DURING_BUCKETS) & ~LABEL_BIT(LABEL_IDLE))

const char *key_name(int key);

/* A location in the code, as far as the keys tell locations apart. Other members are 0. */
struct location {
	uint32_t dso, symbol, file, srcline; /* Strings. */
	uint32_t kernel, inlined;
};

struct known_location {
	struct location key;
	uint32_t function; /* The innermost function there, inlined or not. */
};

/* The samples that agree in every key. */
struct group {
	uint32_t labels, location;
};

/* Numbers the locations as they are met. Zero it, and set `query` and `keys`. */
struct groups {
	struct query *query;
	label_mask keys;

	TABLE(struct known_location) locations;
	/* Where calls were inlined, a frame has several locations: a range of `frame_locations`. */
	ARRAY(struct location_range) by_frame;
	ARRAY(uint32_t) frame_locations;
};

/*
 * sums_scan(), in as much detail as the keys need. The sums must keep the labels among them. Whole
 * stacks of symbols have inlined frames.
 */
int groups_scan(struct groups *groups, struct sums *sums, bool whole_stacks, struct error *error);

/* A frame's locations, innermost first; at least one. They move on the next call. */
const uint32_t *groups_locations(struct groups *groups, uint32_t frame, size_t *ret_count);
/* The group of a sample's innermost frame. The sample has only the labels of the keys. */
int groups_of_sample(struct groups *groups, const struct sample *sample, struct group *ret);

static inline const struct location *groups_location(const struct groups *groups, uint32_t location)
{
	return &groups->locations.items[location].key;
}

/* A group's value for one key, and its values for all of them in one text. Both are strings. */
uint32_t group_value(const struct groups *groups, struct group group, int key);
uint32_t group_name(const struct groups *groups, struct group group);

/* The name of a frame's function. Frames with no name share one if their function is known. */
uint32_t function_name(struct dict *dict, uint32_t frame);

/*
 * Whether samples can be summed by these keys with no regard to their code, which is much quicker.
 * Memory that was given back is matched with its gain by the stack.
 */
static inline bool keys_ignore_code(const struct query *query, enum signal_kind signal,
				    label_mask keys)
{
	return !(keys & KEYS_OF_CODE) && !query->filter.dso && signal != SIGNAL_MEMORY;
}
