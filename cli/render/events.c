#include "cli/render/events.h"

#include "lib/timestamp.h"

static int compare_times(const void *left, const void *right)
{
	return strcmp(json_text(*(json_t *const *)left, "time"),
		      json_text(*(json_t *const *)right, "time"));
}

json_t *events_by_time(const json_t *rows)
{
	size_t count = json_array_size(rows);
	__autofree json_t **sorted = calloc(count + 1, sizeof(json_t *));
	json_auto_t *list = sorted ? json_array() : NULL;

	for (size_t i = 0; list && i < count; i++)
		sorted[i] = json_array_get(rows, i);
	if (list)
		qsort(sorted, count, sizeof(json_t *), compare_times);
	for (size_t i = 0; list && i < count; i++)
		if (json_array_append(list, sorted[i]) < 0)
			return NULL;
	return TAKE(list);
}

enum style event_style(const json_t *row)
{
	const char *kind = json_text(row, "kind");

	if (streq(kind, "mark") || streq(kind, "new-build") || streq(kind, "reboot"))
		return STYLE_KERNEL;
	if (streq(kind, "unit-start") || streq(kind, "unit-stop"))
		return *json_text(row, "detail") ? STYLE_WARM : STYLE_DIM;
	return STYLE_HOT;
}

static bool is_within(const json_t *event, int64_t since_ns, int64_t length_ns)
{
	int64_t time_ns = time_from_rfc3339(json_text(event, "time"));

	return time_ns >= since_ns && time_ns - since_ns < length_ns;
}

const json_t *gravest_event(const struct page *page, int64_t since_ns, int64_t length_ns)
{
	json_t *event;
	size_t i;

	json_array_foreach(json_object_get(page->json, "events"), i, event)
		if (is_within(event, since_ns, length_ns))
			return event;
	return NULL;
}

void page_event_marks(struct page *page, int64_t since_ns, int64_t length_ns, size_t most)
{
	json_auto_t *gravest = json_array(), *shown = NULL;
	size_t i, count = 0;
	json_t *event;

	json_array_foreach(json_object_get(page->json, "events"), i, event)
		if (is_within(event, since_ns, length_ns) && count++ < most)
			page->failed |= json_array_append(gravest, event) < 0;
	shown = events_by_time(gravest);
	page->failed |= !shown;
	json_array_foreach(shown, i, event) {
		page_line(page, event_style(event), "  ! %s %s: ",
			  format_time_as(time_from_rfc3339(json_text(event, "time")),
					 length_ns > NS_PER_DAY ? "%m-%d %T" : "%T")
				  .text,
			  json_text(event, "kind"));
		page_wrap(page, STYLE_PLAIN, json_text(event, "summary"), strlen("  ! "),
			  page->width ?: SIZE_MAX);
	}
	if (count > most)
		page_line(page, STYLE_DIM, "  ! and %zu more", count - most);
}
