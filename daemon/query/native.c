#include "daemon/query/native.h"

#include "daemon/query/filter.h"

/* To name a runtime's file with --dso is to ask for its frames. */
static bool can_hide(struct query *query, uint32_t frame)
{
	return dict_frame_is_runtime(query->dict, frame) &&
	       !(query->filter.dso && query_match_dso(query, frame));
}

/* The number of frames that are inside the outermost managed one. */
static size_t frames_inside(const struct dict *dict, const uint32_t *frames, size_t depth)
{
	while (depth && !dict_frame_is_managed(dict, frames[depth - 1]))
		depth--;
	return depth ? depth - 1 : 0;
}

/* With DETAIL_LEAF, a stack has a second frame only if its leaf is inside a managed one. */
static uint32_t without_runtime(struct query *query, uint32_t stack, bool leaf_only)
{
	uint32_t shown[STORE_MAX_DEPTH];
	size_t depth, count = 0, inside;
	const uint32_t *frames = dict_stack(query->dict, stack, &depth);

	depth = MIN(depth, ARRAY_SIZE(shown));
	inside = leaf_only ? depth == 2 : frames_inside(query->dict, frames, depth);
	if (!inside)
		return stack;
	for (size_t i = 0; i < depth; i++)
		if (i >= inside || !can_hide(query, frames[i]))
			shown[count++] = frames[i];
		else if (!table_find(query->pool, &query->seen.hidden_frames, frames[i]))
			query->dict->failed = true;
	return count < depth ? dict_add_stack(query->dict, shown, count) : stack;
}

static uint32_t shown_stack(struct query *query, uint32_t stack)
{
	uint32_t *known = array_at(query->pool, &query->cache.shown_stacks, stack);

	query->dict->failed |= !known;
	if (known && !*known)
		*known = without_runtime(query, stack, query->cache.scan->detail == DETAIL_LEAF);
	return known ? *known : stack;
}

/* A window without any runtime's code, as most are, costs no work for each row. */
static bool has_runtime(const struct dict *dict)
{
	vec_foreach(object, &dict->objects)
		if (object->runtime)
			return true;
	return false;
}

int native_hide(struct query *query, struct interval *interval)
{
	if (query->filter.native || !has_runtime(query->dict))
		return 0;
	for (size_t signal = 0; signal < SIGNAL_COUNT; signal++)
		vec_foreach(sample, &interval->samples[signal])
			sample->stack = shown_stack(query, sample->stack);
	vec_foreach(event, &interval->probe_events)
		event->stack = shown_stack(query, event->stack);
	vec_foreach(event, &interval->events)
		event->stack = shown_stack(query, event->stack);
	/* Single calls have their whole stacks at any detail. */
	vec_foreach(call, &interval->calls)
		call->stack = without_runtime(query, call->stack, false);
	return query->dict->failed ? -ENOMEM : 0;
}
