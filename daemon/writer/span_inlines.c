#include "daemon/writer/span_inlines.h"

#include "daemon/recent/merge.h"

#define FRAMES_MAX (256 * 1024)

struct gathering {
	struct span_inlines *span;
	int64_t deadline_ns;
};

static uint32_t copy_string(struct dict *to, const struct dict *from, uint32_t id)
{
	return dict_add_string(to, dict_string(from, id));
}

static void copy_frame(struct dict *to, const struct dict *from, struct frame frame)
{
	const struct object *object = dict_object(from, frame.object);

	frame.symbol = copy_string(to, from, frame.symbol);
	frame.object = dict_add_object(
		to, &(struct object){ .key = copy_string(to, from, object->key),
				      .path = copy_string(to, from, object->path),
				      .build_id = copy_string(to, from, object->build_id),
				      .kind = object->kind });
	dict_add_frame(to, &frame);
}

static int ignore_rows(void *data, const struct interval *interval)
{
	return 0;
}

/* Each interval has a dictionary of its own, so that its stacks do not pile up. 1 ends the walk. */
static int gather_frames(void *data, int64_t start_ns, int64_t end_ns)
{
	const struct gathering *gathering = data;
	struct span_inlines *span = gathering->span;
	__cleanup(dict_freep) struct dict *dict = dict_new();
	struct scan scan = { start_ns,		 end_ns,
			     .parts = ALL_PARTS, .detail = DETAIL_OFFSETS,
			     .step_ns = 1,	 .dict = dict,
			     .each = ignore_rows };
	int r;

	span->cut_short = span->dict->frames.count > FRAMES_MAX || *span->cancelled ||
			  clock_ns(CLOCK_MONOTONIC) > gathering->deadline_ns;
	if (span->cut_short)
		return 1;
	r = dict ? history_scan(span->history, &scan, &(struct error){ 0 }) : -ENOMEM;
	for (size_t i = 0; r >= 0 && i < dict->frames.count; i++)
		if (may_have_inlines(dict_object(dict, dict_frame(dict, i)->object)))
			copy_frame(span->dict, dict, *dict_frame(dict, i));
	return span->dict->failed ? -ENOMEM : MIN(r, 0);
}

/* What anybody may read is kept for all who ask, and anything else for the store's owner. */
static int look_up(struct inline_lookup *lookup, const struct object_frames *frames,
		   struct object_inlines *object)
{
	const struct credentials *asker = lookup->asker;
	int r;

	lookup->asker = &credentials_anybody;
	r = inline_lookup_probe(lookup, frames->dict, frames->object);
	if (r < 0) {
		lookup->asker = asker;
		r = inline_lookup_probe(lookup, frames->dict, frames->object);
		object->restricted |= r == 0;
	}
	if (r == 0)
		r = inline_lookup_frames(lookup, frames, &object->table);
	lookup->asker = asker;
	return r;
}

static void add_object(struct span_inlines *span, struct inline_lookup *lookup,
		       const struct object_frames *frames)
{
	struct object_inlines object = {
		.key = dict_string(span->dict, dict_object(span->dict, frames->object)->key),
	};
	int r = store_read_inlines(span->history->reader, lookup->asker->uid, &object);

	if (r == 0)
		r = *span->cancelled ? HELPER_TIMED_OUT : look_up(lookup, frames, &object);
	span->cut_short |= r == HELPER_TIMED_OUT || r == -ENOMEM ||
			   inline_table_bytes(&object.table) > INLINE_TABLE_KEPT_MAX;
	if (!object.table.by_offset.count || vec_push(&span->kept.list, object) < 0)
		inline_table_free(&object.table);
}

int span_inlines_find(struct span_inlines *span, struct inline_lookup *lookup)
{
	/* Half of the time is left for the files. */
	struct gathering gathering = { span, (lookup->started_ns + lookup->deadline_ns) / 2 };
	__cleanup(frame_groups_free) struct frame_groups groups = { 0 };
	int64_t oldest_ns, stored_ns;
	int r;

	span->dict = dict_new();
	if (!span->dict)
		return -ENOMEM;
	store_reach(span->history->reader, &oldest_ns, &stored_ns);
	r = stored_ns < span->until_ns
		    ? gather_frames(&gathering, MAX(stored_ns, span->since_ns), span->until_ns)
		    : 0;
	if (r == 0)
		r = store_each_raw_span(span->history->reader, span->since_ns, span->until_ns,
					gather_frames, &gathering);
	if (r >= 0)
		r = frame_groups_make(&groups, span->dict, NULL, span->dict->frames.count);
	for (struct object_frames frames = { 0 }; r == 0 && frame_groups_next(&groups, &frames);)
		if (frames.object)
			add_object(span, lookup, &frames);
	return r;
}

void span_inlines_free(struct span_inlines *span)
{
	vec_foreach(object, &span->kept.list)
		inline_table_free(&object->table);
	vec_free(&span->kept.list);
	dict_free(TAKE(span->dict));
}
