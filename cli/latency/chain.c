/* Lays a stack out as wrapped text. */
#include "cli/latency/chain.h"

#define LEAST_WIDTH 30
#define ARROW " > "
#define KERNEL_MARK "[k] "
#define ELLIPSIS "..."

static bool is_boilerplate(const char *name)
{
	static const char *const prefixes[] = {
		"entry_SYS", "do_syscall_", "x64_sys_call", "ret_from_fork", "__libc_start_",
		"asm_exc_",  "el0t_64_",    "el0_",	    "do_el0_",	     "invoke_syscall",
	};

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (skip_prefix(name, prefixes[i]))
			return true;
	return streq(name, "_start") || streq(name, "clone3") || streq(name, "start_thread") ||
	       streq(name, "thread_start");
}

struct chain chain_of(struct page *page, const json_t *row, size_t first, size_t end)
{
	const json_t *frames = json_object_get(row, "frames");
	size_t depth = json_array_size(frames), kernel = json_u64(row, "kernel_frames");
	const json_t *language = json_object_get(row, "language_frame");
	struct chain chain = { 0 };
	bool seen_main = false;

	end = MIN(end, depth);
	/* How a runtime came to run the user's program is the same in every stack. */
	if (json_u64(row, "first_language_frame") < end)
		first = MAX(first, json_u64(row, "first_language_frame"));
	for (size_t i = first; i < end; i++) {
		const char *name = json_string_value(json_array_get(frames, i)) ?: "";

		if (!seen_main && i < 5 && streq(name, "main")) {
			chain.frames.count = 0;
			seen_main = true;
		}
		if (is_boilerplate(name) && i + 1 < depth)
			continue;
		if (vec_push(&chain.frames,
			     (struct chain_frame){
				     name, i + kernel >= depth,
				     language && (size_t)json_integer_value(language) == i }) < 0)
			page->failed = true;
	}
	return chain;
}

void chain_free(struct chain *chain)
{
	vec_free(&chain->frames);
}

/* Frames of which those from `gap` to `resume` are shown as one ellipsis. */
struct layout {
	const struct chain_frame *frames;
	size_t count, gap, resume, width;
};

static size_t next_shown(const struct layout *layout, size_t i)
{
	return i == layout->gap ? layout->resume : i + 1;
}

static const char *mark_at(const struct layout *layout, size_t i)
{
	bool first = i == 0 || i == layout->resume || !layout->frames[i - 1].kernel;

	return i != layout->gap && layout->frames[i].kernel && first ? KERNEL_MARK : "";
}

static const char *name_at(const struct layout *layout, size_t i)
{
	return i == layout->gap ? ELLIPSIS : layout->frames[i].name;
}

/* The first frame of the line after the one that starts with `i`. */
static size_t line_end(const struct layout *layout, size_t i)
{
	size_t used = 0;

	for (; i < layout->count; i = next_shown(layout, i)) {
		size_t width =
			strlen(mark_at(layout, i)) + text_width(name_at(layout, i)) + strlen(ARROW);

		if (used && used + width > layout->width)
			break;
		used += width;
	}
	return i;
}

static size_t count_lines(const struct layout *layout)
{
	size_t lines = 0;

	for (size_t i = 0; i < layout->count; i = line_end(layout, i))
		lines++;
	return lines;
}

static struct layout lay_out(const struct page *page, const struct chain_frame *frames,
			     size_t count, size_t indent, size_t max_lines)
{
	size_t width = MAX(page_text_width(page), indent + LEAST_WIDTH) - indent;
	struct layout layout = { frames, count, SIZE_MAX, SIZE_MAX, width };

	/* The innermost frames say most, so the gap takes two outer ones for each of them. */
	for (size_t kept = count; max_lines && kept > 2 && count_lines(&layout) > max_lines;) {
		kept--;
		layout.gap = (kept + 2) / 3;
		layout.resume = count - (kept - layout.gap);
	}
	return layout;
}

static bool hides_too_much(const struct layout *layout)
{
	for (size_t i = layout->gap; i < layout->resume; i++)
		if (layout->frames[i].always_shown)
			return true;
	return false;
}

void page_chain(struct page *page, const struct chain_frame *frames, size_t count, size_t indent,
		size_t max_lines)
{
	struct layout layout = lay_out(page, frames, count, indent, max_lines);

	if (hides_too_much(&layout))
		page_append(page, STYLE_DIM, ELLIPSIS ARROW);
	while (hides_too_much(&layout))
		layout = lay_out(page, ++frames, --count, indent + strlen(ELLIPSIS ARROW),
				 max_lines);
	for (size_t i = 0; i < count;) {
		size_t end = line_end(&layout, i);

		if (i)
			page_line(page, STYLE_DIM, "%*s> ", (int)indent, "");
		while (i < end) {
			page_append(page, frames[i].kernel ? STYLE_KERNEL : STYLE_PLAIN, "%s%s",
				    mark_at(&layout, i), name_at(&layout, i));
			i = next_shown(&layout, i);
			if (i < end)
				page_append(page, STYLE_DIM, ARROW);
		}
	}
}

void table_chain(struct page *page, struct table *table, const json_t *row)
{
	__cleanup(chain_free) struct chain chain = chain_of(page, row, 0, SIZE_MAX);
	struct layout layout =
		lay_out(page, chain.frames.items, chain.frames.count, DETAIL_INDENT, 0);

	for (size_t i = 0; i < layout.count;) {
		table_detail(table, STYLE_DIM, "%*s%s", DETAIL_INDENT, "", i ? "> " : "");
		for (size_t end = line_end(&layout, i); i < end; i++)
			page_append(page, STYLE_DIM, "%s%s%s", mark_at(&layout, i),
				    name_at(&layout, i), i + 1 < end ? ARROW : "");
	}
}
