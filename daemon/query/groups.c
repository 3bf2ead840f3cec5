/* Turns frames and labels into the groups that sort keys ask for. */
#include "daemon/query/groups.h"

#include <inttypes.h>

#include "lib/text.h"

/* A group, its place in the index, and a view's sums for it. */
#define GROUP_BYTES 160
/* A place, and what leads to it from a frame. */
#define PLACE_BYTES 72

/* Too many to group by, and of no use as text. */
#define HIDDEN_KEYS (LABEL_BIT(LABEL_DURING_BUCKETS) | LABEL_BIT(LABEL_IDLE))

struct place_run {
	uint32_t start, count;
};

static const char *key_name(int key)
{
	static const char *const names[] = { "dso", "symbol", "srcline" };

	return key < LABEL_COUNT ? label_name(key) : names[key - LABEL_COUNT];
}

static int key_from_name(const char *name, struct error *error)
{
	struct nearest nearest = { .typed = name };

	for (int key = 0; key < KEY_COUNT; key++) {
		if (HIDDEN_KEYS & LABEL_BIT(key))
			continue;
		if (streq(key_name(key), name))
			return key;
		nearest_offer(&nearest, key_name(key));
	}
	if (nearest.best)
		return error_set(error, -EINVAL, "there is no key '%.64s'; did you mean '%s'?",
				 name, nearest.best);
	return error_set(error, -EINVAL,
			 "there is no key '%.64s'; try symbol, dso, comm, pid or unit", name);
}

int sort_keys_read(const struct query *query, const char *parameter, label_mask *keys,
		   struct error *error)
{
	const json_t *list = json_object_get(query->parameters, parameter);
	label_mask found = 0;
	json_t *item;
	size_t i;

	if (list && !json_is_null(list) && !json_is_array(list))
		return error_set(error, -EINVAL, "'%s' must be a list of keys", parameter);
	json_array_foreach(list, i, item) {
		int key = key_from_name(json_is_string(item) ? json_string_value(item) : "", error);

		if (key < 0)
			return key;
		found |= LABEL_BIT(key);
	}
	if (found)
		*keys = found;
	return 0;
}

void groups_free(struct groups *groups)
{
	intern_free(&groups->places);
	vec_free(&groups->functions);
	vec_free(&groups->runs);
	vec_free(&groups->pool);
	vec_free(&groups->list);
	u64map_free(&groups->index);
	vec_free(&groups->by_place);
}

static bool has_key(const struct groups *groups, int key)
{
	return groups->keys & LABEL_BIT(key);
}

label_mask groups_labels(const struct groups *groups)
{
	return groups->keys & ~KEYS_OF_CODE;
}

enum detail groups_detail(const struct groups *groups, bool whole_stacks)
{
	if (has_key(groups, KEY_SRCLINE))
		return DETAIL_OFFSETS;
	return whole_stacks ? DETAIL_FUNCTIONS : DETAIL_LEAF;
}

uint32_t function_name(struct dict *dict, uint32_t frame)
{
	struct frame first = *dict_frame(dict, frame);

	if (first.symbol || !first.start)
		return dict_frame_name(dict, frame);
	first.offset = first.start;
	return dict_frame_name(dict, dict_add_frame(dict, &first));
}

int put_frames(json_t *object, struct dict *dict, uint32_t stack)
{
	json_auto_t *names = json_array();
	size_t depth, kernel = 0;
	const uint32_t *frames = dict_stack(dict, stack, &depth);

	for (size_t i = depth; i-- > 0;) {
		if (json_push(names,
			      json_string(dict_string(dict, function_name(dict, frames[i])))) < 0)
			return -ENOMEM;
		if (!kernel && dict_frame_is_kernel(dict, frames[i]))
			kernel = i + 1;
	}
	return json_put(object, "frames", TAKE(names))
		       ?: json_put(object, "kernel_frames", json_integer((json_int_t)kernel));
}

/* Where no source line is known, the nearest thing to one: "main+0x1c". */
static uint32_t offset_name(struct dict *dict, uint32_t frame)
{
	const struct frame *it = dict_frame(dict, frame);

	if (!it->symbol || it->offset == it->start)
		return dict_frame_name(dict, frame);
	return dict_add_format(dict, "%s+0x%" PRIx64, dict_string(dict, it->symbol),
			       it->offset - it->start);
}

static int reach_frame(struct groups *groups, uint32_t frame)
{
	while (groups->runs.count <= frame)
		if (vec_push(&groups->runs, (struct place_run){ 0 }) < 0)
			return -ENOMEM;
	return 0;
}

/* Appends one place to a frame's run, which must be the last. `line` may be NULL. */
static int add_place(struct groups *groups, uint32_t frame, const struct source_line *line)
{
	struct dict *dict = groups->query->dict;
	struct place place = { 0 };
	struct place_run *run;
	int64_t id;

	if (has_key(groups, KEY_DSO))
		place.dso = dict_object(dict, dict_frame(dict, frame)->object)->name;
	if (has_key(groups, KEY_SYMBOL))
		place.symbol = function_name(dict, frame);
	if (line && line->file) {
		place.file = line->file;
		place.srcline = dict_add_format(
			dict, "%s:%" PRIu32, basename(dict_string(dict, line->file)), line->line);
	} else if (has_key(groups, KEY_SRCLINE)) {
		place.srcline = offset_name(dict, frame);
	}
	place.kernel = (groups->keys & KEYS_OF_CODE) && dict_frame_is_kernel(dict, frame);
	if (reach_frame(groups, frame) < 0 || vec_reserve(&groups->functions, 1) < 0)
		return -ENOMEM;
	id = intern_add(&groups->places, &place, sizeof(place));
	if (id < 0 || vec_push(&groups->pool, (uint32_t)id) < 0)
		return -ENOMEM;
	if ((size_t)id == groups->functions.count) {
		groups->functions.items[groups->functions.count++] =
			line && line->function ? line->function : dict_frame(dict, frame)->symbol;
		query_charge(groups->query, PLACE_BYTES);
	}
	run = &groups->runs.items[frame];
	if (!run->count++)
		run->start = (uint32_t)groups->pool.count - 1;
	return 0;
}

const uint32_t *groups_places(struct groups *groups, uint32_t frame, size_t *ret_count)
{
	if ((frame >= groups->runs.count || !groups->runs.items[frame].count) &&
	    add_place(groups, frame, NULL) < 0)
		return NULL;
	*ret_count = groups->runs.items[frame].count;
	return &groups->pool.items[groups->runs.items[frame].start];
}

struct frame_list {
	VEC(uint32_t) frames;
};

/* The frames in `sums` that have no place yet, each once. */
static int list_new_frames(struct groups *groups, const struct sums *sums, bool whole_stacks,
			   struct frame_list *list)
{
	const struct dict *dict = groups->query->dict;
	__autofree bool *listed = calloc(dict->frames.count, sizeof(bool));

	if (!listed || reach_frame(groups, (uint32_t)dict->frames.count - 1) < 0)
		return -ENOMEM;
	vec_foreach(row, &sums->rows) {
		size_t depth;
		const uint32_t *frames = dict_stack(dict, row->stack, &depth);

		for (size_t i = 0; i < (whole_stacks ? depth : MIN(depth, 1)); i++) {
			if (listed[frames[i]] || groups->runs.items[frames[i]].count ||
			    !dict_frame(dict, frames[i])->object)
				continue;
			listed[frames[i]] = true;
			if (vec_push(&list->frames, frames[i]) < 0)
				return -ENOMEM;
		}
	}
	return 0;
}

int groups_prepare(struct groups *groups, const struct sums *sums, bool whole_stacks,
		   struct error *error)
{
	__cleanup(vec_free) struct source_lines lines = { 0 };
	__cleanup(vec_free) struct frame_list list = { 0 };
	struct query *query = groups->query;
	int r;

	if (!has_key(groups, KEY_SRCLINE))
		return 0;
	r = list_new_frames(groups, sums, whole_stacks, &list);
	if (r < 0 || !list.frames.count)
		return r;
	r = symbols_source_lines(query->symbols, query->dict, list.frames.items, list.frames.count,
				 &lines);
	if (r < 0)
		query_notice(query, "source lines could not be read: %s", strerror(-r));
	else if (!lines.list.count)
		query_notice(query, "none of this code has debug information, so offsets stand for "
				    "source lines; 'profctl symbols' says what would help");
	vec_foreach(line, &lines.list)
		if (add_place(groups, list.frames.items[line->frame], line) < 0)
			return -ENOMEM;
	return query_check(query, error);
}

static uint64_t *slot_of(struct groups *groups, uint32_t labels, uint32_t place)
{
	if (labels)
		return u64map_slot(&groups->index, (uint64_t)labels << 32 | place);
	while (groups->by_place.count <= place)
		if (vec_push(&groups->by_place, 0) < 0)
			return NULL;
	return &groups->by_place.items[place];
}

static int64_t find_group(struct groups *groups, uint32_t labels, uint32_t place)
{
	uint64_t *slot = slot_of(groups, labels, place);

	if (!slot)
		return -ENOMEM;
	if (!*slot) {
		if (vec_push(&groups->list, (struct group){ labels, place }) < 0)
			return -ENOMEM;
		*slot = groups->list.count;
		query_charge(groups->query, GROUP_BYTES);
		if (*slot % ROWS_BETWEEN_CHECKS == 0 && query_check(groups->query, NULL) < 0)
			return -ENOMEM;
	}
	return (int64_t)*slot - 1;
}

int64_t groups_of_sample(struct groups *groups, const struct sample *sample)
{
	size_t count;
	const uint32_t *places =
		groups_places(groups, sample_leaf(groups->query->dict, sample), &count);

	return places ? find_group(groups, sample->labels, places[0]) : -ENOMEM;
}

static uint32_t key_value(const struct groups *groups, const struct group *it, int key)
{
	const struct place *place = groups_place(groups, it->place);

	if (key < LABEL_COUNT)
		return dict_labels(groups->query->dict, it->labels)->value[key];
	return key == KEY_DSO ? place->dso : key == KEY_SYMBOL ? place->symbol : place->srcline;
}

int groups_put(const struct groups *groups, const struct group *group, json_t *row)
{
	const struct dict *dict = groups->query->dict;

	if (query_put_labels(groups->query, group->labels, groups_labels(groups), row) < 0)
		return -ENOMEM;
	for (int key = KEY_DSO; key < KEY_COUNT; key++)
		if (has_key(groups, key) &&
		    json_put(row, key_name(key),
			     json_string(dict_string(dict, key_value(groups, group, key)))) < 0)
			return -ENOMEM;
	if (!has_key(groups, KEY_SRCLINE))
		return 0;
	if (json_put(row, "file",
		     json_string(dict_string(dict, groups_place(groups, group->place)->file))) < 0)
		return -ENOMEM;
	return json_put(row, "function",
			json_string(dict_string(dict, groups->functions.items[group->place])));
}

uint32_t groups_name(const struct groups *groups, uint32_t group)
{
	struct dict *dict = groups->query->dict;
	uint32_t name = 0;

	for (int key = 0; key < KEY_COUNT; key++) {
		uint32_t value = has_key(groups, key) && key != LABEL_IDLE
					 ? key_value(groups, &groups->list.items[group], key)
					 : 0;

		if (value && name)
			value = dict_add_format(dict, "%s %s", dict_string(dict, name),
						dict_string(dict, value));
		name = value ? value : name;
	}
	return name ? name : dict_add_string(dict, "-");
}
