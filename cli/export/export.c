/* Captions, notes and quoting for the export formats. */
#include "cli/export/export.h"

#include "cli/render/page.h"
#include "lib/text.h"
#include "lib/timestamp.h"

uint64_t export_observed_ns(const struct profile *profile)
{
	uint64_t ns = 0;

	vec_foreach(slice, &profile->slices)
		ns += slice->duration_ns;
	return ns;
}

struct caption export_window(const struct profile *profile)
{
	int64_t since = time_from_rfc3339(json_text(profile->header, "since"));
	int64_t until = time_from_rfc3339(json_text(profile->header, "until"));
	bool one_day = streq(format_time_as(since, "%F").text, format_time_as(until, "%F").text);
	struct caption caption;

	snprintf(caption.text, sizeof(caption.text), "%s to %s", format_time(since).text,
		 format_time_as(until, one_day ? "%T %Z" : "%F %T %Z").text);
	return caption;
}

struct caption export_title(const struct profile *profile)
{
	const char *host = json_text(profile->header, "host");
	__autofree char *clean = text_clean(host, strnlen(host, 100));
	bool named = clean && *clean;
	struct caption caption;

	snprintf(caption.text, sizeof(caption.text), "%s%s%s", signals[profile->signal].title,
		 named ? " on " : "", named ? clean : "");
	return caption;
}

char *export_filter(const json_t *header)
{
	__cleanup(page_free) struct page page = { 0 };
	size_t size = 1;
	char *text, *out;

	page_line(&page, STYLE_PLAIN, "%s", "");
	page_append_filter(&page, json_object_get(header, "filter"));
	if (page.failed)
		return NULL;
	vec_foreach(span, &page.lines.items[0].spans)
		size += strlen(span->text);
	text = out = calloc(size, 1);
	if (!text)
		return NULL;
	vec_foreach(span, &page.lines.items[0].spans)
		out = stpcpy(out, span->text + (out == text && span->text[0] == ' '));
	return text;
}

static json_t *notes_for(enum audience audience, const json_t *header)
{
	__cleanup(page_free) struct page page = { .audience = audience };
	const struct sentence why = page_why_empty(&page, header);
	json_auto_t *notes = json_array();

	if (*why.text && json_push(notes, json_clean_string(why.text)) < 0)
		return NULL;
	page_header_notes(&page, header);
	vec_foreach(note, &page.notes)
		if (json_push(notes, json_sprintf("Note: %s", *note)) < 0)
			return NULL;
	return page.failed ? NULL : TAKE(notes);
}

json_t *export_notes(const json_t *header)
{
	return notes_for(AUDIENCE_FILE, header);
}

int export_print_notes(const json_t *header)
{
	json_auto_t *notes = notes_for(AUDIENCE_SHELL, header);
	const json_t *note;
	size_t i;

	json_array_foreach(notes, i, note)
		fprintf(stderr, "%s\n", json_string_value(note));
	return notes ? 0 : -ENOMEM;
}

void export_json_string(FILE *stream, const char *text)
{
	putc_unlocked('"', stream);
	for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
		if (*at == '<' || *at < ' ') {
			fprintf(stream, "\\u%04x", *at);
			continue;
		}
		if (*at == '"' || *at == '\\')
			putc_unlocked('\\', stream);
		putc_unlocked(*at, stream);
	}
	putc_unlocked('"', stream);
}

void export_markup(FILE *stream, const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		if (strchr("<>&\"'", text[i]))
			fprintf(stream, "&#%d;", text[i]);
		else
			putc_unlocked(text[i], stream);
	}
}
