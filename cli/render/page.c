/* Collects a page's lines. */
#include "cli/render/page.h"

#include <unistr.h>
#include <uniwidth.h>

#include "lib/text.h"

char *clean_vformat(const char *format, va_list arguments)
{
	char *text, *clean;
	int length = vasprintf(&text, format, arguments);

	if (length < 0)
		return NULL;
	if (text_is_clean(text, (size_t)length))
		return text;
	clean = text_clean(text, (size_t)length);
	free(text);
	return clean;
}

void line_clear(struct line *line)
{
	vec_foreach(span, &line->spans)
		free(span->text);
	vec_free(&line->spans);
}

void line_add(struct page *page, struct line *line, enum style style, char *text)
{
	if (!line || !text || vec_push(&line->spans, (struct span){ text, style }) < 0) {
		page->failed = true;
		free(text);
	}
}

struct line *page_new_line(struct page *page, enum line_kind kind)
{
	if (vec_push(&page->lines, (struct line){ .kind = kind }) < 0) {
		page->failed = true;
		return NULL;
	}
	return page_last_line(page);
}

void page_free(struct page *page)
{
	vec_foreach(line, &page->lines) {
		line_clear(line);
		json_decref(line->row);
	}
	vec_foreach(note, &page->notes)
		free(*note);
	vec_foreach(table, &page->tables) {
		vec_free(&(*table)->columns);
		free(*table);
	}
	vec_free(&page->lines);
	vec_free(&page->notes);
	vec_free(&page->tables);
	json_decref(TAKE(page->json));
	page->failed = false;
}

void page_line(struct page *page, enum style style, const char *format, ...)
{
	line_add(page, page_new_line(page, LINE_TEXT), style, CLEAN_FORMAT(format));
}

void page_append(struct page *page, enum style style, const char *format, ...)
{
	line_add(page, page->lines.count ? page_last_line(page) : page_new_line(page, LINE_TEXT),
		 style, CLEAN_FORMAT(format));
}

static size_t line_width(const struct line *line)
{
	size_t width = 0;

	vec_foreach(span, &line->spans)
		width += text_width(span->text);
	return width;
}

void page_blank(struct page *page)
{
	if (page->lines.count && line_width(page_last_line(page)))
		page_new_line(page, LINE_TEXT);
}

void page_mark_row(struct page *page, const json_t *row)
{
	struct line *line = page_last_line(page);

	if (!line)
		return;
	json_decref(line->row);
	line->kind = LINE_ROW;
	line->row = json_incref((json_t *)row);
}

void page_note(struct page *page, const char *format, ...)
{
	char *text = CLEAN_FORMAT(format);

	if (!text || vec_push(&page->notes, text) < 0) {
		page->failed = true;
		free(text);
	}
}

void page_wrap(struct page *page, enum style style, const char *text, size_t indent, size_t width)
{
	while (*text && !page->failed && page->lines.count) {
		size_t used = line_width(page_last_line(page));
		size_t length = text_fit(text, width > used ? width - used : 0);

		while (length && text[length] && text[length] != ' ')
			length--;
		if (!length)
			length = strspn(text, " ") + strcspn(text + strspn(text, " "), " ");
		page_append(page, style, "%.*s", (int)length, text);
		text += length + strspn(text + length, " ");
		if (*text && page_new_line(page, page_last_line(page)->kind))
			page_append(page, STYLE_PLAIN, "%*s", (int)indent, "");
	}
}

size_t text_width(const char *text)
{
	return (size_t)u8_strwidth((const uint8_t *)text, "UTF-8");
}

size_t text_fit(const char *text, size_t width)
{
	const uint8_t *at = (const uint8_t *)text, *next;
	ucs4_t code;

	for (size_t used = 0; (next = u8_next(&code, at)); at = next) {
		used += (size_t)MAX(uc_width(code, "UTF-8"), 0);
		if (used > width)
			break;
	}
	return (size_t)(at - (const uint8_t *)text);
}

enum style share_style(double percent)
{
	return percent >= 5 ? STYLE_HOT : percent >= 0.5 ? STYLE_WARM : STYLE_PLAIN;
}

struct bar page_bar(const struct page *page, double fraction, size_t width)
{
	static const char *const parts[] = { "", "▏", "▎", "▍", "▌", "▋", "▊", "▉" };
	size_t steps = page->unicode ? ARRAY_SIZE(parts) : 1, length;
	struct bar bar = { 0 };
	char *out = bar.text;

	if (!(fraction > 0) || !width)
		return bar;
	length = (size_t)(MIN(fraction, 1) * (double)(MIN(width, BAR_MAX_WIDTH) * steps) + 0.5);
	for (length = MAX(length, 1); length >= steps; length -= steps)
		out = stpcpy(out, page->unicode ? "█" : "#");
	stpcpy(out, parts[length]);
	return bar;
}
