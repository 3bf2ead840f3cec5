/*
 * The tree of a function's callers or callees. Each sample takes one path from the root, so no
 * share passes 100% under recursion. Callers start at the innermost call of the function and
 * callees at the outermost, so that no edge is lost; a function that calls itself is one node.
 *
 * The tree is never held whole. A node deals its samples out to its children, and only those
 * above the threshold are opened in turn.
 */
#include "daemon/query/function.h"
#include "daemon/query/groups.h"
#include "daemon/query/profile.h"

#define DEFAULT_THRESHOLD 1.0
#define NO_PLACE UINT32_MAX

/* One sample on its way from the root. */
struct walker {
	const struct sample *sample;
	const uint32_t *frames;
	int32_t at, depth;
	struct walker *next; /* At the same node. */
};

struct node {
	uint32_t place; /* NO_PLACE at the root. */
	struct walker *walkers;
	uint64_t samples, ns, self_ns;
	bool recursive;
};

struct children {
	VEC(struct node) list;
};

struct tree {
	struct query *query;
	struct sums sums;
	struct groups groups;
	struct function_choice choice;
	bool callees;
	size_t max_depth;
	double threshold;
	VEC(struct walker) walkers;
	VEC(uint32_t) child_at; /* By place: where it last stood in a list of children. */
	struct node root;
	json_t *rows;
	size_t limit, row_count;
};

static void tree_free(struct tree *tree)
{
	sums_free(&tree->sums);
	groups_free(&tree->groups);
	function_choice_free(&tree->choice);
	vec_free(&tree->walkers);
	vec_free(&tree->child_at);
}

static void join(struct node *node, struct walker *walker)
{
	walker->next = node->walkers;
	node->walkers = walker;
	node->samples += walker->sample->count;
	node->ns += walker->sample->value;
}

/* Brings every sample that has the function on its stack to the root. */
static int gather(struct tree *tree)
{
	if (vec_reserve(&tree->walkers, tree->sums.rows.count) < 0)
		return -ENOMEM;
	vec_foreach(sample, &tree->sums.rows) {
		size_t depth;
		const uint32_t *frames = dict_stack(tree->query->dict, sample->stack, &depth);

		for (size_t i = 0; i < depth; i++) {
			size_t at = tree->callees ? depth - 1 - i : i;
			struct walker *walker = &tree->walkers.items[tree->walkers.count];

			if (!function_has_frame(&tree->choice, frames[at]))
				continue;
			*walker = (struct walker){ sample, frames, (int32_t)at, (int32_t)depth,
						   NULL };
			tree->walkers.count++;
			join(&tree->root, walker);
			tree->root.self_ns += !tree->callees && at == 0 ? sample->value : 0;
			break;
		}
	}
	query_charge(tree->query, tree->walkers.count * sizeof(struct walker));
	return 0;
}

/* Moves a walker on to the next function. Its place; NO_PLACE at the end of the stack; -ENOMEM. */
static int64_t advance(struct tree *tree, struct node *node, struct walker *walker)
{
	int32_t step = tree->callees ? -1 : 1;
	size_t count;

	for (walker->at += step; walker->at >= 0 && walker->at < walker->depth;
	     walker->at += step) {
		uint32_t frame = walker->frames[walker->at];
		const uint32_t *place = groups_places(&tree->groups, frame, &count);

		if (!place)
			return -ENOMEM;
		if (node->place == NO_PLACE ? !function_has_frame(&tree->choice, frame)
					    : *place != node->place)
			return *place;
		node->recursive = true;
	}
	return NO_PLACE;
}

static struct node *child_for(struct tree *tree, struct children *children, uint32_t place)
{
	uint32_t *at;

	while (tree->child_at.count <= place)
		if (vec_push(&tree->child_at, 0) < 0)
			return NULL;
	at = &tree->child_at.items[place];
	if (*at >= children->list.count || children->list.items[*at].place != place) {
		*at = (uint32_t)children->list.count;
		if (vec_push(&children->list, (struct node){ .place = place }) < 0)
			return NULL;
	}
	return &children->list.items[*at];
}

static int compare_nodes(const void *left, const void *right)
{
	const struct node *a = left, *b = right;

	return a->ns != b->ns ? COMPARE(b->ns, a->ns) : COMPARE(a->place, b->place);
}

static int open_node(struct tree *tree, struct node *node, struct children *children)
{
	while (node->walkers) {
		struct walker *walker = node->walkers;
		int64_t place = advance(tree, node, walker);
		struct node *child;

		node->walkers = walker->next;
		if (place == NO_PLACE) {
			node->self_ns += tree->callees ? walker->sample->value : 0;
			continue;
		}
		child = place < 0 ? NULL : child_for(tree, children, (uint32_t)place);
		if (!child)
			return -ENOMEM;
		join(child, walker);
	}
	vec_sort(&children->list, compare_nodes);
	return 0;
}

/* `pruned` is the number of nodes that the row stands for, or 0 if it is a function. */
static int put_row(struct tree *tree, const struct node *node, const struct place *place,
		   size_t depth, size_t pruned)
{
	const struct dict *dict = tree->query->dict;
	int r = query_check(tree->query, NULL);

	if (r < 0 || tree->row_count++ >= tree->limit)
		return r;
	return json_push(tree->rows,
			 json_pack("{sI ss ss sb sI sI sI sf sf sb sI}", "depth", (json_int_t)depth,
				   "symbol", dict_string(dict, place->symbol), "dso",
				   dict_string(dict, place->dso), "kernel", place->kernel,
				   "samples", (json_int_t)node->samples, "ns", (json_int_t)node->ns,
				   "self_ns", (json_int_t)node->self_ns, "percent",
				   percent_of(node->ns, tree->root.ns), "total_percent",
				   percent_of(node->ns, tree->sums.ns), "recursive",
				   node->recursive, "pruned", (json_int_t)pruned));
}

/* Recurses no deeper than the store's stacks go. */
static int put_node(struct tree *tree, struct node *node, const struct place *place, size_t depth)
{
	__cleanup(vec_free) struct children children = { 0 };
	struct node rest = { 0 };
	size_t pruned = 0;
	int r = open_node(tree, node, &children);

	if (r >= 0)
		r = put_row(tree, node, place, depth, 0);
	for (size_t i = 0; i < children.list.count && depth < tree->max_depth && r >= 0; i++) {
		struct node *child = &children.list.items[i];

		if (percent_of(child->ns, tree->root.ns) >= tree->threshold) {
			r = put_node(tree, child, groups_place(&tree->groups, child->place),
				     depth + 1);
			continue;
		}
		pruned++;
		rest.samples += child->samples;
		rest.ns += child->ns;
	}
	return r >= 0 && pruned ? put_row(tree, &rest, &(struct place){ 0 }, depth + 1, pruned) : r;
}

static int put_tree(struct tree *tree, json_t *reply)
{
	const struct function_choice *choice = &tree->choice;
	struct dict *dict = tree->query->dict;
	const struct place root = {
		.symbol = choice->names > 1 ? dict_add_string(dict, choice->pattern) : choice->name,
		.dso = choice->matches > 1 ? 0 : choice->dso_name,
		.kernel = choice->kernel,
	};
	int r = gather(tree);

	if (r >= 0)
		r = put_node(tree, &tree->root, &root, 0);
	if (r < 0)
		return r;
	if (json_put(reply, "symbol", json_string(dict_string(dict, root.symbol))) < 0 ||
	    json_put(reply, "threshold", json_real(tree->threshold)) < 0)
		return -ENOMEM;
	return json_put(reply, "row_count", json_integer((json_int_t)tree->row_count));
}

static int answer(struct tree *tree, json_t *reply, struct error *error)
{
	struct query *query = tree->query;
	int r = sums_scan(query, &tree->sums, query->signal, 0, DETAIL_FUNCTIONS, error);

	if (r >= 0)
		r = sums_put_totals(query, &tree->sums, reply);
	if (r < 0 || !tree->sums.rows.count)
		return r;
	r = function_choose(query, &tree->sums, &tree->choice, reply, error);
	return r <= 0 ? r : put_tree(tree, reply);
}

int query_tree(struct query *query, json_t **ret, struct error *error)
{
	const json_t *parameters = query->parameters;
	int64_t depth = json_i64(parameters, "depth");
	__cleanup(tree_free) struct tree tree = {
		.query = query,
		.groups = { .query = query, .keys = KEYS_BY_FUNCTION },
		.choice = { .pattern = json_text(parameters, "symbol"),
			    .dso = json_string_value(json_object_get(parameters, "in")),
			    .merge = json_flag(parameters, "merge") },
		.callees = json_flag(parameters, "callees"),
		.max_depth = depth > 0 ? (size_t)depth : SIZE_MAX,
		.threshold = DEFAULT_THRESHOLD,
		.root.place = NO_PLACE,
		.rows = json_array(),
		.limit = query_row_limit(query, SIZE_MAX),
	};
	json_auto_t *reply = json_object();
	int r = json_put(reply, "rows", tree.rows);

	if (json_is_number(json_object_get(parameters, "threshold")))
		tree.threshold = json_double(parameters, "threshold");
	if (r >= 0)
		r = answer(&tree, reply, error);
	if (r >= 0)
		*ret = TAKE(reply);
	return r;
}
