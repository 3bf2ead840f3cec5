/*
 * Each sample takes one path from the root, so no share passes 100% under recursion. Callers start
 * at the innermost call of the function and callees at the outermost, so that no edge is lost. A
 * function that calls itself is one node.
 *
 * The tree is never held whole. A node divides its samples among its children, and only the
 * children above the threshold are expanded in turn.
 */
#include "daemon/query/tree.h"

#define NO_LOCATION UINT32_MAX

/* One sample on its way from the root. */
struct walker {
	const struct sample *sample;
	const uint32_t *frames;
	int32_t at, depth;
	struct walker *next; /* At the same node. */
};

struct node {
	uint32_t location; /* Unused at the root. */
	struct walker *walkers;
	struct tree_row row;
};

struct children {
	ARRAY(struct node) list;
};

struct builder {
	struct query *query;
	const struct tree_request *request;
	struct tree *tree;
	struct groups groups;
	ARRAY(uint32_t) child_at; /* By location: where it last stood in a list of children. */
	struct node root;
};

static void join(struct node *node, struct walker *walker)
{
	walker->next = node->walkers;
	node->walkers = walker;
	node->row.samples += walker->sample->count;
	node->row.value += walker->sample->value;
}

/* Brings every sample that has the function on its stack to the root. */
static int fill_root(struct builder *builder, const struct sums *sums)
{
	struct walker *walker = pool_alloc(builder->query->pool, sums->rows.count, sizeof(*walker));
	bool callees = builder->request->callees;

	if (!walker)
		return -ENOMEM;
	vec_foreach(sample, &sums->rows) {
		size_t depth;
		const uint32_t *frames = dict_stack(builder->query->dict, sample->stack, &depth);

		for (size_t i = 0; i < depth; i++) {
			size_t at = callees ? depth - 1 - i : i;

			if (!function_has_frame(&builder->tree->function, frames[at]))
				continue;
			*walker = (struct walker){ .sample = sample,
						   .frames = frames,
						   .at = (int32_t)at,
						   .depth = (int32_t)depth };
			join(&builder->root, walker++);
			builder->root.row.self += !callees && at == 0 ? sample->value : 0;
			break;
		}
	}
	return 0;
}

/* A function that calls itself may be inlined in itself. */
static bool is_same_function(const struct builder *builder, uint32_t first, uint32_t second)
{
	const struct location *a = groups_location(&builder->groups, first);
	const struct location *b = groups_location(&builder->groups, second);

	return a->symbol == b->symbol && a->dso == b->dso && a->kernel == b->kernel;
}

/* Moves a walker on to the next function. Returns its location, NO_LOCATION or -ENOMEM. */
static int64_t advance(struct builder *builder, struct node *node, struct walker *walker)
{
	int32_t step = builder->request->callees ? -1 : 1;
	size_t count;

	for (walker->at += step; walker->at >= 0 && walker->at < walker->depth;
	     walker->at += step) {
		uint32_t frame = walker->frames[walker->at];
		const uint32_t *location = groups_locations(&builder->groups, frame, &count);

		if (!location)
			return -ENOMEM;
		if (node == &builder->root ? !function_has_frame(&builder->tree->function, frame)
					   : !is_same_function(builder, *location, node->location))
			return *location;
		node->row.recursive = true;
	}
	return NO_LOCATION;
}

static struct node *child_for(struct builder *builder, struct children *children, uint32_t location)
{
	struct pool *pool = builder->query->pool;
	uint32_t *at = array_at(pool, &builder->child_at, location);

	if (!at)
		return NULL;
	if (*at >= children->list.count || children->list.items[*at].location != location) {
		*at = (uint32_t)children->list.count;
		if (array_push(pool, &children->list, (struct node){ .location = location }) < 0)
			return NULL;
	}
	return &children->list.items[*at];
}

static int compare_nodes(const void *left, const void *right)
{
	const struct node *a = left, *b = right;

	if (a->row.value != b->row.value)
		return COMPARE(b->row.value, a->row.value);
	return COMPARE(a->location, b->location);
}

static int find_children(struct builder *builder, struct node *node, struct children *children)
{
	while (node->walkers) {
		struct walker *walker = node->walkers;
		int64_t location = advance(builder, node, walker);
		struct node *child;

		node->walkers = walker->next;
		if (location == NO_LOCATION) {
			node->row.self += builder->request->callees ? walker->sample->value : 0;
			continue;
		}
		child = location < 0 ? NULL : child_for(builder, children, (uint32_t)location);
		if (!child)
			return -ENOMEM;
		join(child, walker);
	}
	vec_sort(&children->list, compare_nodes);
	return query_check(builder->query, NULL);
}

static int add_row(struct builder *builder, const struct tree_row *row)
{
	if (builder->tree->row_count++ >= apply_limit(SIZE_MAX, builder->request->limit))
		return 0;
	return array_push(builder->query->pool, &builder->tree->rows, *row);
}

/* Recurses no deeper than the store's stacks go. */
static int add_node(struct builder *builder, struct node *node)
{
	const struct tree_request *request = builder->request;
	bool deeper = node->row.depth < apply_limit(SIZE_MAX, request->depth);
	struct tree_row rest = { .depth = node->row.depth + 1 };
	struct children children = { 0 };
	int r = find_children(builder, node, &children);

	if (r == 0)
		r = add_row(builder, &node->row);
	for (size_t i = 0; deeper && i < children.list.count && r == 0; i++) {
		struct node *child = &children.list.items[i];

		if (percent_of(child->row.value, builder->root.row.value) >= request->threshold) {
			child->row.depth = rest.depth;
			child->row.function = *groups_location(&builder->groups, child->location);
			r = add_node(builder, child);
			continue;
		}
		rest.pruned++;
		rest.samples += child->row.samples;
		rest.value += child->row.value;
	}
	pool_release(builder->query->pool, children.list.items);
	return r == 0 && rest.pruned ? add_row(builder, &rest) : r;
}

static int find_function(const struct tree_request *request, struct sums *sums, struct tree *tree,
			 struct error *error)
{
	int r;

	*tree = (struct tree){
		.function = { request->pattern, request->dso, .inlined = true,
			      .merge = request->merge },
	};
	r = function_find(sums, DETAIL_FUNCTIONS, &tree->function, error);
	tree->total = sums->total;
	return r;
}

int query_tree(struct query *query, const struct tree_request *request, struct tree *tree,
	       struct error *error)
{
	struct builder builder = { .query = query,
				   .request = request,
				   .tree = tree,
				   .groups = { .query = query, .keys = KEYS_BY_FUNCTION } };
	const struct function_choice *choice = &tree->function;
	struct sums sums = { .query = query, .signal = query->signal };
	int r = find_function(request, &sums, tree, error);

	/* The function that was named may be only in the waits that are hidden by default. */
	if (query->seen.hidden_ns && (r == -ENOENT || (r == 0 && !sums.rows.count))) {
		query->filter.all = true;
		query->seen.hidden_ns = 0;
		error->message[0] = '\0';
		query_notice(query,
			     "only idle threads waited in this function, so they are included");
		sums_clear(&sums);
		r = find_function(request, &sums, tree, error);
	}
	if (r < 0 || !choice->matches.count || choice->ambiguous)
		return r;
	builder.root.row.function = (struct location){
		.symbol = choice->names > 1 ? dict_add_string(query->dict, request->pattern)
					    : choice->matches.items[0].name,
		.dso = choice->matches.count > 1 ? 0 : choice->matches.items[0].dso,
		.kernel = choice->matches.items[0].kernel,
		.inlined = choice->matches.count == 1 && !choice->matches.items[0].has_own_code,
	};
	r = fill_root(&builder, &sums);
	return r < 0 ? r : add_node(&builder, &builder.root);
}
