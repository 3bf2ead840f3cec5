/* Shows the header that every query's answer has: the machine, the window, and what is missing. */
#include <ctype.h>

#include "cli/render/page.h"
#include "lib/text.h"
#include "lib/timestamp.h"

void page_append_span(struct page *page, const json_t *header)
{
	int64_t since = time_from_rfc3339(json_text(header, "since"));
	int64_t until = time_from_rfc3339(json_text(header, "until"));

	page_append(page, STYLE_PLAIN, "%s to %s (%s)", format_time(since).text,
		    format_end_time(since, until).text,
		    format_duration((uint64_t)MAX(until - since, 0)).text);
}

static void put_value(const json_t *value, FILE *stream)
{
	const char *text = json_string_value(value);
	json_t *item;
	size_t i;

	if (text)
		fprintf(stream, strpbrk(text, " *?[;") ? " '%s'" : " %s", text);
	else if (json_is_integer(value))
		fprintf(stream, " %lld", json_integer_value(value));
	json_array_foreach(value, i, item)
		fprintf(stream, "%c%lld", i ? ',' : ' ', json_integer_value(item));
}

void page_scope(struct page *page, const json_t *header)
{
	if (*json_text(header, "scope"))
		page_line(page, STYLE_PLAIN, "Only the cgroup %s was observed",
			  json_text(header, "scope"));
}

static void put_label(const char *label, const json_t *pattern, const char *const *own,
		      FILE *stream)
{
	while (own && *own && !streq(*own, label))
		own++;
	if (own && *own) {
		fprintf(stream, " --%s", label);
		put_value(pattern, stream);
	} else {
		fprintf(stream, " --label '%s=%s'", label, json_string_value(pattern) ?: "");
	}
}

char *filter_as_options(const json_t *filter, const char *const *own_labels)
{
	__autofree char *text = NULL;
	const char *name, *label;
	json_t *value, *pattern;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	if (!stream)
		return NULL;
	json_object_foreach((json_t *)filter, name, value) {
		if (streq(name, "slower_than_ns")) {
			fprintf(stream, " --slower-than '%s'",
				format_duration(json_u64(filter, name)).text);
		} else if (streq(name, "no_inline")) {
			fputs(" --no-inline", stream);
		} else if (json_is_object(value)) {
			json_object_foreach(value, label, pattern)
				put_label(label, pattern, own_labels, stream);
		} else {
			/* The lists are "pids" and "cpus". */
			fprintf(stream, " --%.*s", (int)strlen(name) - json_is_array(value), name);
			put_value(value, stream);
		}
	}
	return fclose(stream) == 0 && text ? text_clean(text, size) : NULL;
}

void page_append_filter(struct page *page, const json_t *filter)
{
	line_add(page, page_last_line(page), STYLE_PLAIN,
		 filter_as_options(filter, page->own_labels));
}

static void note_losses(struct page *page, const json_t *header)
{
	const json_t *losses = json_object_get(header, "losses");
	uint64_t lost = json_u64(header, "lost");
	char causes[1024] = "";
	size_t length = 0;
	const char *cause;
	json_t *count;

	if (!lost)
		return;
	json_object_foreach((json_t *)losses, cause, count) {
		if (length < sizeof(causes))
			length += (size_t)snprintf(causes + length, sizeof(causes) - length,
						   "%s%s: %s", length ? ", " : "", cause,
						   format_count(json_u64(losses, cause)).text);
	}
	page_note(page, "%s %s%s lost, so the rows leave %s out (%s).", format_count(lost).text,
		  json_object_get(header, "samples") ? "sample" : "event",
		  lost == 1 ? " was" : "s were", lost == 1 ? "it" : "them", causes);
}

/* Adds a full stop. Advice such as "; --all shows it" is dropped for readers who have no shell. */
static struct sentence sentence_of(const struct page *page, const char *text)
{
	const char *remedy = page->audience == AUDIENCE_SHELL ? NULL : strstr(text, "; --");
	struct sentence sentence;
	size_t length = remedy ? (size_t)(remedy - text) : strlen(text);

	snprintf(sentence.text, sizeof(sentence.text), "%.*s%s",
		 (int)MIN(length, sizeof(sentence.text) - 2), text,
		 !length || strchr(".?", text[length - 1]) ? "" : ".");
	return sentence;
}

void page_header_notes(struct page *page, const json_t *header)
{
	json_t *notice;
	size_t i;

	note_losses(page, header);
	json_array_foreach(json_object_get(header, "notices"), i, notice)
		if (json_is_string(notice))
			page_note(page, "%s", sentence_of(page, json_string_value(notice)).text);
	if (json_u64(header, "hidden_ns"))
		page_note(page, "%s of waiting by idle threads is hidden%s.",
			  format_duration(json_u64(header, "hidden_ns")).text,
			  page_advice(page, "; --all shows it", "; i shows it"));
}

struct sentence page_why_empty(const struct page *page, const json_t *header)
{
	struct sentence why = sentence_of(page, json_text(header, "empty"));

	why.text[0] = (char)toupper((uint8_t)why.text[0]);
	return why;
}

bool page_explain_empty(struct page *page, const json_t *header)
{
	const json_t *reach = json_object_get(header, "reach");

	if (!*json_text(header, "empty"))
		return false;
	page_blank(page);
	page_line(page, STYLE_WARM, "%s", page_why_empty(page, header).text);
	if (reach) {
		page_line(page, STYLE_PLAIN, "The store holds ");
		page_append_span(page, reach);
		page_append(page, STYLE_PLAIN, ".");
	}
	return true;
}

void page_append_machine(struct page *page, const json_t *header)
{
	int64_t cpus = json_i64(header, "cpus");

	if (*json_text(header, "host"))
		page_append(page, STYLE_PLAIN, " on %s (Linux %s, %lld CPU%s)",
			    json_text(header, "host"), json_text(header, "kernel"), (long long)cpus,
			    plural((uint64_t)cpus));
}

bool page_header(struct page *page, const char *format, ...)
{
	const json_t *header = page->json, *filter = json_object_get(header, "filter");

	line_add(page, page_new_line(page, LINE_TEXT), STYLE_BOLD, CLEAN_FORMAT(format));
	page_append_machine(page, header);
	page_new_line(page, LINE_TEXT);
	page_append_span(page, header);
	page_scope(page, header);
	if (json_object_size(filter)) {
		page_line(page, STYLE_PLAIN, "Filter:");
		page_append_filter(page, filter);
	}
	page_header_notes(page, header);
	return !page_explain_empty(page, header);
}
