#include "daemon/query/groups.h"

#include <inttypes.h>

#include "daemon/query/inlining.h"
#include "lib/inlined.h"

struct location_range {
	uint32_t start, count;
};

const char *key_name(int key)
{
	static const char *const names[] = { "dso", "symbol", "srcline" };

	return key < LABEL_COUNT ? label_name(key) : names[key - LABEL_COUNT];
}

static bool has_key(const struct groups *groups, int key)
{
	return groups->keys & LABEL_BIT(key);
}

uint32_t function_name(struct dict *dict, uint32_t frame)
{
	struct frame first = *dict_frame(dict, frame);

	if (first.symbol || !first.start)
		return dict_frame_name(dict, frame);
	first.offset = first.start;
	return dict_frame_name(dict, dict_add_frame(dict, &first));
}

/* "main+0x1c", which stands in for a source line that is not known. */
static uint32_t offset_name(struct dict *dict, uint32_t frame)
{
	const struct frame *it = dict_frame(dict, frame);

	if (!it->symbol || it->offset == it->start)
		return dict_frame_name(dict, frame);
	return dict_add_format(dict, "%s+0x%" PRIx64, dict_string(dict, it->symbol),
			       it->offset - it->start);
}

/* "cart.py:12", or the function's name if it has no line. */
static uint32_t managed_line_name(struct dict *dict, uint32_t frame)
{
	const struct object *source = dict_object(dict, dict_frame(dict, frame)->object);

	if (!source->path || !dict_frame_line(dict, frame))
		return dict_frame_name(dict, frame);
	return dict_add_format(dict, "%s:%" PRIu32, basename(dict_string(dict, source->path)),
			       dict_frame_line(dict, frame));
}

/* Adds one more location to a frame, which must be the last to have got one. `line` may be NULL. */
static int add_location(struct groups *groups, uint32_t frame, const struct source_line *line)
{
	struct dict *dict = groups->query->dict;
	struct pool *pool = groups->query->pool;
	struct location_range *range = array_at(pool, &groups->by_frame, frame);
	struct location key = { 0 };
	size_t before = groups->locations.count;
	struct known_location *known;

	if (has_key(groups, KEY_DSO))
		key.dso = dict_object(dict, dict_frame(dict, frame)->object)->name;
	if (has_key(groups, KEY_SYMBOL))
		key.symbol = function_name(dict, frame);
	if (line && line->file) {
		key.file = line->file;
		key.srcline = dict_add_format(dict, "%s:%" PRIu32,
					      basename(dict_string(dict, line->file)), line->line);
	} else if (has_key(groups, KEY_SRCLINE) && dict_frame_is_managed(dict, frame)) {
		key.file = dict_object(dict, dict_frame(dict, frame)->object)->path;
		key.srcline = managed_line_name(dict, frame);
	} else if (has_key(groups, KEY_SRCLINE)) {
		key.srcline = offset_name(dict, frame);
	}
	key.kernel = (groups->keys & KEYS_OF_CODE) && dict_frame_is_kernel(dict, frame);
	key.inlined = dict_frame_is_inlined(dict, frame);
	known = table_find(pool, &groups->locations, key);
	if (!range || !known ||
	    array_push(pool, &groups->frame_locations, known - groups->locations.items) < 0)
		return -ENOMEM;
	if (groups->locations.count > before)
		known->function =
			line && line->function ? line->function : dict_frame(dict, frame)->symbol;
	if (!range->count++)
		range->start = (uint32_t)groups->frame_locations.count - 1;
	return 0;
}

const uint32_t *groups_locations(struct groups *groups, uint32_t frame, size_t *ret_count)
{
	if ((frame >= groups->by_frame.count || !groups->by_frame.items[frame].count) &&
	    add_location(groups, frame, NULL) < 0)
		return NULL;
	*ret_count = groups->by_frame.items[frame].count;
	return &groups->frame_locations.items[groups->by_frame.items[frame].start];
}

/* Looks up, all at once, the source lines of the frames that have no location yet. */
static int add_source_lines(struct groups *groups, const struct sums *sums, bool whole_stacks)
{
	__cleanup(vec_free) struct source_lines lines = { 0 };
	struct query *query = groups->query;
	struct dict *dict = query->dict;
	bool *listed = pool_alloc(query->pool, dict->frames.count, sizeof(bool));
	ARRAY(uint32_t) wanted = { 0 };
	bool any_managed = false;
	int r;

	if (!listed || !array_at(query->pool, &groups->by_frame, dict->frames.count - 1))
		return -ENOMEM;
	vec_foreach(row, &sums->rows) {
		size_t depth;
		const uint32_t *frames = dict_stack(dict, row->stack, &depth);

		for (size_t i = 0; i < (whole_stacks ? depth : MIN(depth, 1)); i++) {
			bool managed = dict_frame_is_managed(dict, frames[i]);

			any_managed |= managed;
			if (managed || listed[frames[i]] ||
			    groups->by_frame.items[frames[i]].count ||
			    !dict_frame(dict, frames[i])->object)
				continue;
			listed[frames[i]] = true;
			if (array_push(query->pool, &wanted, frames[i]) < 0)
				return -ENOMEM;
		}
	}
	if (!wanted.count)
		return 0;
	r = symbols_source_lines(query->symbols, query->asker, dict, wanted.items, wanted.count,
				 &lines);
	if (r < 0)
		query_notice(query, "source lines could not be read: %s", strerror(-r));
	else if (!lines.list.count && !any_managed)
		query_notice(
			query,
			"none of this code has debug information that you may read, so offsets stand for "
			"source lines; 'profctl symbols' says what would help");
	vec_foreach(line, &lines.list)
		if (add_location(groups, wanted.items[line->frame], line) < 0)
			return -ENOMEM;
	return query_check(query, NULL);
}

int groups_scan(struct groups *groups, struct sums *sums, bool whole_stacks, struct error *error)
{
	bool lines = has_key(groups, KEY_SRCLINE);
	enum detail detail = whole_stacks ? DETAIL_FUNCTIONS : DETAIL_LEAF;
	int r;

	sums->labels_only = keys_ignore_code(groups->query, sums->signal, groups->keys);
	if (whole_stacks && !lines && has_key(groups, KEY_SYMBOL))
		return sums_scan_inlined(sums, detail, error);
	r = sums_scan(sums, lines ? DETAIL_OFFSETS : detail, error);
	return r < 0 || !lines ? r : add_source_lines(groups, sums, whole_stacks);
}

int groups_of_sample(struct groups *groups, const struct sample *sample, struct group *ret)
{
	size_t count;
	const uint32_t *locations =
		groups_locations(groups, stack_leaf(groups->query->dict, sample->stack), &count);

	if (!locations)
		return -ENOMEM;
	*ret = (struct group){ sample->labels, locations[0] };
	return 0;
}

uint32_t group_value(const struct groups *groups, struct group group, int key)
{
	const struct location *location = groups_location(groups, group.location);

	if (key < LABEL_COUNT)
		return dict_labels(groups->query->dict, group.labels)->value[key];
	if (key == KEY_DSO)
		return location->dso;
	return key == KEY_SYMBOL ? location->symbol : location->srcline;
}

uint32_t group_name(const struct groups *groups, struct group group)
{
	struct dict *dict = groups->query->dict;
	uint32_t name = 0;

	for (int key = 0; key < KEY_COUNT; key++)
		if (has_key(groups, key) && key != LABEL_IDLE && group_value(groups, group, key))
			name = dict_add_format(dict, "%s%s%s", dict_string(dict, name),
					       name ? " " : "",
					       dict_string(dict, group_value(groups, group, key)));
	return name ?: dict_add_string(dict, "-");
}
