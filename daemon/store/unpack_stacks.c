#include "daemon/store/unpack_stacks.h"

#include "daemon/store/thin.h"

#define WALKS_AT_ONCE 16

/* The tree of callers, and the columns that give each row its branch. */
struct branches {
	VEC(struct node) nodes;
	struct cursor parents, lengths, offsets;
	uint32_t linked; /* The nodes that have their caller. */
	size_t frames;	 /* In the stacks so far. */
};

static void branches_free(struct branches *branches)
{
	vec_free(&branches->nodes);
}

static int get_node_frames(struct cursor *from, const struct ids *frames, struct node *nodes,
			   size_t count)
{
	struct cursor cursor = *from; /* A copy can stay in registers. */

	for (size_t i = 0; i < count; i++) {
		uint64_t number = cursor_get(&cursor);

		if (number >= frames->list.count)
			return -EBADMSG;
		nodes[i].frame = frames->list.items[number];
	}
	*from = cursor;
	return cursor.failed ? -EBADMSG : 0;
}

static int get_nodes(struct table_decoder *decoder, struct branches *branches)
{
	__cleanup(vec_free) struct stored_frames stored = { 0 };
	__cleanup(vec_free) struct ids frames = { 0 };
	int r = frames_unpack(&decoder->cursor, &stored);
	size_t count = cursor_get_count(&decoder->cursor, 1);

	if (r == 0)
		r = decoder_frames(decoder, &stored, &frames);
	if (r == 0)
		r = count > TABLE_MAX_FRAMES ? -EBADMSG
					     : decoder_charge(decoder, count * sizeof(struct node));
	if (r == 0)
		r = vec_reserve(&branches->nodes, count + 1);
	if (r != 0)
		return r;
	branches->nodes.items[0] = (struct node){ 0 };
	branches->nodes.count = count + 1;
	return get_node_frames(&decoder->cursor, &frames, branches->nodes.items + 1, count);
}

/* A row's walk from its leaf to the root. */
struct walk {
	uint32_t *stack;
	uint32_t node, depth;
	uint32_t frames[STORE_MAX_DEPTH];
};

/* The node of the next row's innermost caller. A caller comes before its callee: no cycles. */
static uint32_t get_branch(struct branches *branches)
{
	uint32_t node = (uint32_t)cursor_get_below(&branches->parents, branches->linked);
	size_t added =
		cursor_get_below(&branches->lengths, branches->nodes.count - branches->linked + 1);

	for (; added; added--) {
		branches->nodes.items[branches->linked].caller = node;
		node = branches->linked++;
	}
	return node;
}

/* In a large tree many steps miss the cache. Walking side by side lets the misses overlap. */
static void walk_to_root(const struct node *nodes, struct walk *walks, size_t count)
{
	bool going = true;

	for (uint32_t depth = 1; going && depth < STORE_MAX_DEPTH; depth++) {
		going = false;
		for (struct walk *it = walks; it < walks + count; it++) {
			if (!it->node)
				continue;
			it->frames[it->depth++] = nodes[it->node].frame;
			it->node = nodes[it->node].caller;
			going = true;
		}
	}
}

static int64_t get_leaf_frame(struct table_decoder *decoder, size_t number, struct cursor *offsets)
{
	struct stored_frame frame = decoder->leaves.list.items[number];

	if (frame.function && decoder->unpacker->detail == DETAIL_OFFSETS) {
		frame.offset = cursor_get(offsets);
		if (frame.offset)
			return decoder_frame(decoder, frame);
	}
	return decoder->leaf_frames.list.items[number];
}

static int add_stacks(struct table_decoder *decoder, struct branches *branches, struct walk *walks,
		      size_t count)
{
	struct dict *dict = decoder->table->dict;

	walk_to_root(branches->nodes.items, walks, count);
	for (const struct walk *it = walks; it < walks + count; it++)
		intern_prefetch(&dict->stacks, it->frames, it->depth * sizeof(*it->frames));
	for (const struct walk *it = walks; it < walks + count; it++) {
		int r = decoder_charge(decoder, it->depth * sizeof(*it->frames));

		branches->frames += it->depth;
		if (r < 0 || it->node || branches->frames > TABLE_MAX_FRAMES)
			return r < 0 ? r : -EBADMSG;
		*it->stack = dict_add_stack(dict, it->frames, it->depth);
	}
	return 0;
}

int unpack_stacks(struct table_decoder *decoder)
{
	__autofree struct walk *walks = malloc(WALKS_AT_ONCE * sizeof(*walks));
	__cleanup(branches_free) struct branches branches = { .linked = 1 };
	int r = walks ? get_nodes(decoder, &branches) : -ENOMEM;
	size_t count = 0;

	branches.parents = cursor_get_sized(&decoder->cursor);
	branches.lengths = cursor_get_sized(&decoder->cursor);
	branches.offsets = cursor_get_sized(&decoder->cursor);
	for (size_t i = 0; r == 0 && i < decoder->count; i++) {
		struct walk *walk = &walks[count];
		int64_t leaf;

		walk->stack = decoder_stack(decoder, i);
		if (!*walk->stack)
			continue;
		leaf = get_leaf_frame(decoder, *walk->stack - 1, &branches.offsets);
		if (leaf < 0)
			return (int)leaf;
		walk->node = get_branch(&branches);
		walk->depth = 1;
		walk->frames[0] = (uint32_t)leaf;
		if (branches.parents.failed || branches.lengths.failed || branches.offsets.failed)
			return -EBADMSG;
		if (decoder->thinning != THIN_NONE && thin_is_empty(decoder_row(decoder, i)))
			continue;
		if (++count == WALKS_AT_ONCE) {
			r = add_stacks(decoder, &branches, walks, count);
			count = 0;
		}
	}
	return r < 0 ? r : add_stacks(decoder, &branches, walks, count);
}
