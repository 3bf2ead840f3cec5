/*
 * Draws a flame graph that is complete without its script, which adds zoom and search. Names are
 * only ever the content of elements, and the script reads them from there.
 */
#include "cli/export/svg.h"

#include <math.h>

#include "cli/export/export.h"
#include "lib/hash.h"

EMBED(svg_style, "cli/web/svg/flame.css");
EMBED(svg_search, "cli/web/search.js");
EMBED(svg_script, "cli/web/svg/flame.js");

/* In pixels. The script has its own copy of the first two. */
#define MARGIN 12
#define LETTER_WIDTH 6.7
#define WIDTH 1200
#define GRAPH_WIDTH (WIDTH - 2 * MARGIN)
#define ROW 17
#define HEAD 84
#define LEAST_SHARE 0.0001
#define NOTE_LETTERS 170

struct colour {
	double hue, saturation, lightness;
};

/* cli/web/report/dom.js has the same ones. */
static const struct colour colours[CODE_KIND_COUNT] = {
	[CODE_PROCESS] = { 220, 0.12, 0.78 },	[CODE_USER] = { 32, 0.90, 0.68 },
	[CODE_KERNEL] = { 203, 0.70, 0.70 },	[CODE_SOFTIRQ] = { 272, 0.62, 0.78 },
	[CODE_HARDIRQ] = { 135, 0.42, 0.68 },	[CODE_PSEUDO] = { 0, 0, 0.66 },
	[CODE_PYTHON] = { 168, 0.55, 0.62 },	[CODE_JAVA] = { 95, 0.60, 0.62 },
	[CODE_JAVASCRIPT] = { 60, 0.75, 0.62 }, [CODE_RUBY] = { 348, 0.75, 0.76 },
	[CODE_PHP] = { 238, 0.65, 0.80 },
};

/* One frame of the graph. All figures are in the signal's unit. */
struct box {
	uint32_t function; /* Meaningless for the first box, which is the whole. */
	uint32_t depth;
	size_t parent;
	double start, width, value, base_value;
};

struct drawing {
	const struct profile *profile, *base;
	struct stacks stacks;
	VEC(struct box) boxes; /* Each is followed by those above it. */
	FILE *stream;
	uint32_t rows;
	bool pruned; /* Boxes were left out, so a search can miss some of its matches. */
};

/*
 * Goes from the box `top` down to the one at `depth`, and drops those on the way that are too
 * narrow. The boxes above a narrow one are narrow too and have gone already, so it is the last in
 * the list.
 */
static size_t close_boxes(struct drawing *drawing, size_t top, size_t depth, double least)
{
	for (; drawing->boxes.items[top].depth > depth; top = drawing->boxes.items[top].parent) {
		double width = drawing->boxes.items[top].width;

		drawing->pruned |= width > 0 && width < least;
		drawing->boxes.count -= width == 0 || width < least;
	}
	return top;
}

/* Merges the sorted paths by their common beginnings. `before` has the baseline's value of each. */
static int lay_out(struct drawing *drawing, const double *before)
{
	const struct stacks *stacks = &drawing->stacks;
	double least = 0;
	size_t top = 0;

	for (size_t id = 0; id < stacks_count(stacks); id++)
		least += LEAST_SHARE * MAX((double)stacks->values[id], before[id]);
	if (vec_push(&drawing->boxes, (struct box){ 0 }) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < stacks_count(stacks); i++) {
		size_t id = stacks->order[i], shared = stacks_shared(stacks, i), depth;
		const uint32_t *path = stacks_path(stacks, id, &depth);

		top = close_boxes(drawing, top, shared, least);
		for (uint32_t j = shared; j < depth; j++) {
			struct box box = { path[j], j + 1, top,
					   .start = drawing->boxes.items[0].width };

			top = drawing->boxes.count;
			if (vec_push(&drawing->boxes, box) < 0)
				return -ENOMEM;
		}
		for (size_t j = 0, at = top; j <= depth;
		     j++, at = drawing->boxes.items[at].parent) {
			drawing->boxes.items[at].value += (double)stacks->values[id];
			drawing->boxes.items[at].base_value += before[id];
			drawing->boxes.items[at].width +=
				MAX((double)stacks->values[id], before[id]);
		}
	}
	close_boxes(drawing, top, 0, least);
	return 0;
}

/* The baseline's values are scaled to the time that the profile observed. */
static int make_boxes(struct drawing *drawing)
{
	const struct profile *profile = drawing->profile, *base = drawing->base;
	__autofree double *before = calloc(
		profile->samples.count + (base ? base->samples.count : 0) + 1, sizeof(*before));
	double scale = 1;

	if (!before || (base && stacks_add(&drawing->stacks, base) < 0))
		return -ENOMEM;
	if (base && profile_observed_ns(base) && profile_observed_ns(profile))
		scale = (double)profile_observed_ns(profile) / (double)profile_observed_ns(base);
	for (size_t id = 0; id < stacks_count(&drawing->stacks); id++)
		before[id] = scale * (double)drawing->stacks.values[id];
	return stacks_add(&drawing->stacks, profile) < 0 ? -ENOMEM : lay_out(drawing, before);
}

static struct figure value_text(const struct drawing *drawing, double value)
{
	return format_value(drawing->profile->signal->unit, (uint64_t)value);
}

static unsigned int channel(struct colour colour, int n)
{
	double k = fmod(n + colour.hue / 30, 12);
	double reach = colour.saturation * MIN(colour.lightness, 1 - colour.lightness);

	return (unsigned int)lround(255 *
				    (colour.lightness - reach * CLAMP(MIN(k - 3, 9 - k), -1, 1)));
}

static unsigned int rgb(struct colour colour)
{
	return channel(colour, 0) << 16 | channel(colour, 8) << 8 | channel(colour, 4);
}

/* From -1, gone, to 1, new. */
static struct colour change_colour(double change)
{
	return (struct colour){ change > 0 ? 4 : 215, MIN(0.85, 5 * fabs(change)),
				0.88 - 0.24 * fabs(change) };
}

/* A name keeps its shade from one graph to the next. */
static struct colour name_colour(enum code_kind kind, const char *name)
{
	uint64_t hash = hash_bytes(name, strlen(name));
	struct colour colour = colours[kind];

	colour.hue += (double)(hash & 0xff) / 255 * 20 - 10;
	colour.lightness += (double)(hash >> 8 & 0xff) / 255 * 0.1 - 0.05;
	return colour;
}

static void put_text(const struct drawing *drawing, const char *text)
{
	export_markup(drawing->stream, text, strlen(text));
}

static void put_fitted(const struct drawing *drawing, const char *text, size_t letters)
{
	if (!text[text_fit(text, letters)]) {
		put_text(drawing, text);
	} else if (letters >= 3) {
		export_markup(drawing->stream, text, text_fit(text, letters - 1));
		fputs("…", drawing->stream);
	}
}

/* The script reads the name from the first line, and the file from the start of the second. */
static void put_tip(const struct drawing *drawing, const struct box *box, const char *name,
		    const char *dso)
{
	double whole = drawing->boxes.items[0].value;
	FILE *stream = drawing->stream;

	fputs("<title>", stream);
	put_text(drawing, name);
	fputc('\n', stream);
	put_text(drawing, dso);
	fprintf(stream, "%s%s, %.2f%%", *dso ? ": " : "", value_text(drawing, box->value).text,
		whole > 0 ? 100 * box->value / whole : 0);
	if (drawing->base && box->base_value > 0)
		fprintf(stream, "; was %s, %+.1f%%", value_text(drawing, box->base_value).text,
			100 * (box->value - box->base_value) / box->base_value);
	else if (drawing->base)
		fputs("; new", stream);
	fputs("</title>", stream);
}

static void put_box(const struct drawing *drawing, const struct box *box)
{
	const struct stacks *stacks = &drawing->stacks;
	const struct function *function =
		box->depth ? stacks_function(stacks, box->function) : NULL;
	const char *name = function ? stacks_name(stacks, function->name) : "all";
	enum code_kind kind = function ? function->kind : CODE_PROCESS;
	double whole = drawing->boxes.items[0].width;
	double x = MARGIN + box->start / whole * GRAPH_WIDTH,
	       width = box->width / whole * GRAPH_WIDTH;
	uint32_t y = HEAD + (drawing->rows - 1 - box->depth) * ROW;
	struct colour colour = name_colour(kind, name);
	FILE *stream = drawing->stream;

	if (drawing->base)
		colour = change_colour((box->value - box->base_value) /
				       MAX(box->value, box->base_value));
	fprintf(stream, "<g class=\"%s\" data-at=\"%.9f %.9f\">", code_kind_names[kind],
		box->start / whole, box->width / whole);
	put_tip(drawing, box, name, function ? stacks_name(stacks, function->dso) : "");
	fprintf(stream, "<rect x=\"%.2f\" y=\"%u\" width=\"%.2f\" height=\"%d\" fill=\"#%06x\"/>",
		x, y, width > 2 ? width - 0.6 : width, ROW - 1, rgb(colour));
	fprintf(stream, "<text x=\"%.2f\" y=\"%u\">", x + 3, y + ROW - 5);
	put_fitted(drawing, name, (size_t)(MAX(width - 6, 0) / LETTER_WIDTH));
	fputs("</text></g>\n", stream);
}

static void put_key(FILE *stream, double *x, struct colour colour, const char *text)
{
	fprintf(stream,
		"<rect x=\"%.0f\" y=\"60\" width=\"11\" height=\"11\" rx=\"2\" fill=\"#%06x\"/>"
		"<text class=\"small\" x=\"%.0f\" y=\"70\">%s</text>\n",
		*x, rgb(colour), *x + 16, text);
	*x += 32 + LETTER_WIDTH * (double)strlen(text);
}

static bool has_kind(const struct stacks *stacks, enum code_kind kind)
{
	for (size_t i = 0; i < intern_count(&stacks->functions); i++)
		if (stacks_function(stacks, i)->kind == kind)
			return true;
	return false;
}

static void put_legend(const struct drawing *drawing)
{
	double x = MARGIN;

	if (!drawing->base) {
		for (enum code_kind kind = CODE_USER; kind < CODE_KIND_COUNT; kind++)
			if (kind < CODE_PSEUDO ||
			    (kind > CODE_PSEUDO && has_kind(&drawing->stacks, kind)))
				put_key(drawing->stream, &x, colours[kind], code_kind_names[kind]);
		return;
	}
	put_key(drawing->stream, &x, change_colour(1), "grew");
	put_key(drawing->stream, &x, change_colour(0), "the same");
	put_key(drawing->stream, &x, change_colour(-1), "shrank");
	fprintf(drawing->stream,
		"<text class=\"small\" x=\"%.0f\" y=\"70\">A stack is as wide as the larger of its two values, with the baseline scaled to the same length.</text>\n",
		x);
}

static int put_scope(const struct drawing *drawing, const struct profile *profile)
{
	__autofree char *filter =
		filter_as_options(json_object_get(profile->header, "filter"), NULL);
	const char *scope = json_text(profile->header, "scope");

	if (!filter)
		return -ENOMEM;
	put_text(drawing, export_window(profile).text);
	fputs(*filter ? "," : "", drawing->stream);
	put_text(drawing, filter);
	fputs(*scope ? ", only the cgroup " : "", drawing->stream);
	put_text(drawing, scope);
	return 0;
}

static int put_heading(const struct drawing *drawing)
{
	FILE *stream = drawing->stream;
	int r;

	fprintf(stream,
		"<g id=\"head\"><rect class=\"paper\" width=\"100%%\" height=\"%d\" fill=\"#fff\"/>\n",
		HEAD - 4);
	fprintf(stream, "<text class=\"heading\" x=\"%d\" y=\"27\">", MARGIN);
	put_text(drawing, export_title(drawing->profile).text);
	fprintf(stream, "%s</text>\n<text class=\"small\" x=\"%d\" y=\"47\">",
		drawing->base ? ": what changed" : "", MARGIN);
	fprintf(stream, "%s, ", value_text(drawing, drawing->boxes.items[0].value).text);
	r = put_scope(drawing, drawing->profile);
	if (r == 0 && drawing->base) {
		fputs(", against ", stream);
		r = put_scope(drawing, drawing->base);
	}
	fputs("</text>\n", stream);
	put_legend(drawing);
	fprintf(stream,
		"<g id=\"controls\" display=\"none\" text-anchor=\"end\">"
		"<text id=\"search\" class=\"button\" x=\"%d\" y=\"27\">Search</text>"
		"<text id=\"reset\" class=\"button\" x=\"%d\" y=\"27\">Reset zoom</text>"
		"<text id=\"matched\" class=\"small\" x=\"%d\" y=\"47\"/></g></g>\n",
		WIDTH - MARGIN, WIDTH - MARGIN - 70, WIDTH - MARGIN);
	return r;
}

/* The bytes of a note that go on its next line. */
static size_t note_line_length(const char *text)
{
	size_t length = text_fit(text, NOTE_LETTERS);
	const char *space = text[length] ? memrchr(text, ' ', length) : NULL;

	return space ? (size_t)(space - text) + 1 : length;
}

/* Returns the number of lines, and with no stream only counts them. */
static uint32_t put_notes(FILE *stream, const json_t *notes, uint32_t top)
{
	uint32_t lines = 0;
	const json_t *note;
	size_t i;

	json_array_foreach(notes, i, note) {
		for (const char *at = json_string_value(note); *at; at += note_line_length(at)) {
			lines++;
			if (!stream)
				continue;
			fprintf(stream, "<text class=\"small\" x=\"%d\" y=\"%u\">", MARGIN,
				top + lines * ROW);
			export_markup(stream, at, note_line_length(at));
			fputs("</text>\n", stream);
		}
	}
	return lines;
}

static json_t *notes_of(const struct drawing *drawing)
{
	json_auto_t *notes = export_notes(drawing->profile->header);
	json_auto_t *base = drawing->base ? export_notes(drawing->base->header) : json_array();
	const json_t *note;
	size_t i;

	json_array_foreach(base, i, note)
		if (json_push(notes, json_sprintf("%s (baseline)", json_string_value(note))) < 0)
			return NULL;
	return base ? TAKE(notes) : NULL;
}

static int draw(struct drawing *drawing)
{
	json_auto_t *notes = notes_of(drawing);
	FILE *stream = drawing->stream;
	uint32_t foot, height;

	vec_foreach(box, &drawing->boxes)
		drawing->rows = MAX(drawing->rows, box->depth + 1);
	foot = HEAD + (drawing->rows + 1) * ROW;
	height = foot + put_notes(NULL, notes, foot) * ROW + MARGIN;
	fprintf(stream,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\">\n"
		"<style>\n%s</style>\n<rect class=\"paper\" width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
		WIDTH, height, svg_style);
	fprintf(stream, "<g id=\"frames\"%s>\n", drawing->pruned ? " data-pruned=\"\"" : "");
	vec_foreach(box, &drawing->boxes)
		if (box->width > 0)
			put_box(drawing, box);
	fprintf(stream, "</g>\n<text id=\"details\" x=\"%d\" y=\"%u\"/>\n", MARGIN, foot);
	put_notes(stream, notes, foot);
	if (!notes || put_heading(drawing) < 0)
		return -ENOMEM;
	fprintf(stream, "<script><![CDATA[\n%s%s]]></script>\n</svg>\n", svg_search, svg_script);
	return 0;
}

int svg_write_diff(const struct profile *base, const struct profile *profile, FILE *stream)
{
	struct drawing drawing = { .profile = profile, .base = base, .stream = stream };
	int r = make_boxes(&drawing);

	if (r == 0)
		r = draw(&drawing);
	stacks_free(&drawing.stacks);
	vec_free(&drawing.boxes);
	return r;
}

int svg_write(struct profile *profile, FILE *stream)
{
	return svg_write_diff(NULL, profile, stream);
}
