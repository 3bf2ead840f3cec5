#include "cli/render/events.h"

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
