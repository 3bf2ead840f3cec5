/* Sorted stacks are a tree already: each node is a range of them that agree up to some depth. */
#include "cli/latency/tree.h"

#define MAX_LEVEL 20
#define PERCENT_WIDTH 8

struct node {
	size_t first, end;
	size_t depth; /* Its stacks share this many frames. */
	double percent;
};

struct nodes {
	VEC(struct node) list;
};

void tree_add(struct page *page, struct tree *tree, const json_t *row, size_t first, size_t end)
{
	struct tree_stack stack = { chain_of(page, row, first, end), json_double(row, "percent") };

	if (stack.chain.frames.count && vec_push(&tree->stacks, stack) == 0) {
		tree->percent += stack.percent;
		tree->sorted = false;
		return;
	}
	page->failed |= stack.chain.frames.count > 0;
	chain_free(&stack.chain);
}

void tree_free(struct tree *tree)
{
	vec_foreach(stack, &tree->stacks)
		chain_free(&stack->chain);
	vec_free(&tree->stacks);
	vec_free(&tree->lines);
}

static int compare_frames(const struct chain_frame *a, const struct chain_frame *b)
{
	if (a->kernel != b->kernel)
		return COMPARE(a->kernel, b->kernel);
	return strcmp(a->name, b->name);
}

static int compare_stacks(const void *left, const void *right)
{
	const struct chain *a = &((const struct tree_stack *)left)->chain;
	const struct chain *b = &((const struct tree_stack *)right)->chain;

	for (size_t i = 0; i < MIN(a->frames.count, b->frames.count); i++) {
		int order = compare_frames(&a->frames.items[i], &b->frames.items[i]);

		if (order)
			return order;
	}
	return COMPARE(a->frames.count, b->frames.count);
}

static int compare_nodes(const void *left, const void *right)
{
	const struct node *a = left, *b = right;

	if (a->percent != b->percent)
		return COMPARE(b->percent, a->percent);
	return COMPARE(a->first, b->first);
}

/* A node's children, the heaviest first. */
static void list_children(struct page *page, const struct tree *tree, const struct node *node,
			  struct nodes *children)
{
	const struct chain_frame *previous = NULL;

	children->list.count = 0;
	for (size_t i = node->first; i < node->end; i++) {
		const struct tree_stack *stack = &tree->stacks.items[i];
		const struct chain_frame *frame;
		struct node *child;

		if (stack->chain.frames.count <= node->depth)
			continue;
		frame = &stack->chain.frames.items[node->depth];
		if ((!previous || compare_frames(previous, frame)) &&
		    vec_push(&children->list,
			     (struct node){ .first = i, .depth = node->depth + 1 }) < 0) {
			page->failed = true;
			return;
		}
		child = &children->list.items[children->list.count - 1];
		child->end = i + 1;
		child->percent += stack->percent;
		previous = frame;
	}
	vec_sort(&children->list, compare_nodes);
}

static void add_branch(struct page *page, struct tree *tree, struct node node, size_t level,
		       double least)
{
	__cleanup(vec_free) struct nodes children = { 0 };
	const double whole = node.percent;
	const size_t from = node.depth - 1;
	struct tree_line line = { .level = level };

	/* The line goes on for as long as what leaves it is too little to show. */
	for (;;) {
		list_children(page, tree, &node, &children);
		if (!children.list.count ||
		    whole - children.list.items[0].percent > MIN(least, whole / 5) + 1e-9)
			break;
		node = children.list.items[0];
	}
	line.frames = tree->stacks.items[node.first].chain.frames.items + from;
	line.count = node.depth - from;
	line.percent = node.percent;
	if (vec_push(&tree->lines, line) < 0)
		page->failed = true;
	vec_foreach(child, &children.list)
		if (child->percent >= least && level < MAX_LEVEL)
			add_branch(page, tree, *child, level + 1, least);
}

void tree_prune(struct page *page, struct tree *tree, double least_percent)
{
	__cleanup(vec_free) struct nodes roots = { 0 };

	if (!tree->sorted)
		vec_sort(&tree->stacks, compare_stacks);
	tree->sorted = true;
	tree->lines.count = 0;
	list_children(page, tree, &(struct node){ .end = tree->stacks.count }, &roots);
	vec_foreach(root, &roots.list)
		if (root->percent >= least_percent || root == roots.list.items)
			add_branch(page, tree, *root, 0, least_percent);
}

void page_tree(struct page *page, const struct tree *tree, size_t indent, size_t max_lines)
{
	vec_foreach(line, &tree->lines) {
		size_t before = indent + 2 * line->level;

		page_line(page, STYLE_PLAIN, "%*s%5.1f%%  ", (int)before, "", line->percent);
		page_chain(page, line->frames, line->count, before + PERCENT_WIDTH, max_lines);
	}
}
