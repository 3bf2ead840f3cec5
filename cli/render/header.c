/* Shows the header that every query's answer has: the machine, the window, and what is missing. */
#include <ctype.h>

#include "cli/render/page.h"
#include "lib/timestamp.h"

void page_append_span(struct page *page, const json_t *header)
{
	int64_t since = time_from_rfc3339(json_text(header, "since"));
	int64_t until = time_from_rfc3339(json_text(header, "until"));

	page_append(page, STYLE_PLAIN, "%s to %s (%s)", format_time(since).text,
		    format_end_time(since, until).text,
		    format_duration((uint64_t)MAX(until - since, 0)).text);
}

static void append_value(struct page *page, const json_t *value)
{
	const char *text = json_string_value(value);
	json_t *item;
	size_t i;

	if (text)
		page_append(page, STYLE_PLAIN, strpbrk(text, " *?[;") ? " '%s'" : " %s", text);
	else if (json_is_integer(value))
		page_append(page, STYLE_PLAIN, " %lld", (long long)json_integer_value(value));
	json_array_foreach(value, i, item)
		page_append(page, STYLE_PLAIN, "%c%lld", i ? ',' : ' ',
			    (long long)json_integer_value(item));
}

void page_scope(struct page *page, const json_t *header)
{
	if (*json_text(header, "scope"))
		page_line(page, STYLE_PLAIN, "Only the cgroup %s was observed",
			  json_text(header, "scope"));
}

static void append_label(struct page *page, const json_t *labels, const char *label)
{
	const char *const *own = page->own_labels;

	while (own && *own && !streq(*own, label))
		own++;
	if (own && *own) {
		page_append(page, STYLE_PLAIN, " --%s", label);
		append_value(page, json_object_get(labels, label));
	} else {
		page_append(page, STYLE_PLAIN, " --label '%s=%s'", label, json_text(labels, label));
	}
}

void page_append_filter(struct page *page, const json_t *filter)
{
	const char *name, *label;
	json_t *value, *pattern;

	json_object_foreach((json_t *)filter, name, value) {
		if (streq(name, "slower_than_ns")) {
			page_append(page, STYLE_PLAIN, " --slower-than '%s'",
				    format_duration(json_u64(filter, name)).text);
		} else if (json_is_object(value)) {
			json_object_foreach(value, label, pattern)
				append_label(page, value, label);
		} else {
			/* The lists are "pids" and "cpus". */
			page_append(page, STYLE_PLAIN, " --%.*s",
				    (int)strlen(name) - json_is_array(value), name);
			append_value(page, value);
		}
	}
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
	page_note(page, "%s %s lost and in no row (%s).", format_count(lost).text,
		  lost == 1 ? "event was" : "events were", causes);
}

/* The daemon does not know who reads its words, and some end in "; --option does this". */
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
		page_note(page, "%s of waiting by threads that are idle by design is hidden%s.",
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
