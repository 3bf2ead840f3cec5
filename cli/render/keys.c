/* Columns for sort keys, and words for signals. */
#include "cli/render/keys.h"

#include <ctype.h>
#include <math.h>

#include "lib/inlined.h"

static const struct look {
	const char *key, *title;
	unsigned int flags;
} looks[] = {
	{ "dso", "DSO", COLUMN_SHRINK | COLUMN_MINOR },
	{ "srcline", "Source line", COLUMN_SHRINK | COLUMN_KEEP_TAIL },
	{ "comm", "Command", COLUMN_LEFT },
	{ "pid", "PID", COLUMN_RIGHT },
	{ "tid", "TID", COLUMN_RIGHT },
	{ "uid", "UID", COLUMN_RIGHT },
	{ "cpu", "CPU", COLUMN_RIGHT },
	{ "cgroup", "Cgroup", COLUMN_SHRINK | COLUMN_KEEP_TAIL },
};

static void key_column(struct table *table, const char *key)
{
	char title[32];

	for (size_t i = 0; i < ARRAY_SIZE(looks); i++) {
		if (streq(looks[i].key, key)) {
			table_column(table, looks[i].title, looks[i].flags);
			return;
		}
	}
	snprintf(title, sizeof(title), "%s", key);
	title[0] = (char)toupper((uint8_t)title[0]);
	table_column(table, title, COLUMN_SHRINK);
}

static bool has_key(const json_t *keys, const char *name)
{
	json_t *key;
	size_t i;

	json_array_foreach(keys, i, key)
		if (streq(json_string_value(key), name))
			return true;
	return false;
}

void keys_add_container(json_t *keys, const json_t *rows)
{
	json_t *key;
	size_t i;

	if (has_key(keys, "container") || !any_row_has(rows, "container"))
		return;
	json_array_foreach(keys, i, key)
		if (streq(json_string_value(key), "pid"))
			json_array_insert_new(keys, i + 1, json_string("container"));
}

const char *service_title(const json_t *rows)
{
	if (any_row_has(rows, "container"))
		return "Container or unit";
	return any_row_has(rows, "unit") ? "Unit" : NULL;
}

void table_service(struct table *table, const json_t *row)
{
	table_field(table, *json_text(row, "container") ? "container" : "unit");
}

void table_key_columns(struct table *table, const json_t *keys)
{
	json_t *key;
	size_t i;

	json_array_foreach(keys, i, key)
		key_column(table, json_string_value(key));
	if (has_key(keys, "srcline"))
		key_column(table, has_key(keys, "symbol") ? "inlined" : "function");
}

void table_symbol(struct table *table, const char *prefix, const json_t *row)
{
	bool kernel = json_flag(row, "kernel");

	table_cell(table, kernel ? STYLE_KERNEL : STYLE_PLAIN, "%s[%c] %s%s%s", prefix,
		   kernel ? 'k' : '.', json_text(row, "symbol"),
		   json_flag(row, "inlined") ? INLINED_MARK : "",
		   json_flag(row, "recursive") ? " (recursive)" : "");
}

void table_key_cells(struct table *table, const json_t *keys, const json_t *row)
{
	const char *function = json_text(row, "function");
	json_t *key;
	size_t i;

	json_array_foreach(keys, i, key) {
		if (streq(json_string_value(key), "symbol"))
			table_symbol(table, "", row);
		else
			table_field(table, json_string_value(key));
	}
	if (has_key(keys, "srcline"))
		table_text(table,
			   !*json_text(row, "file") || streq(function, json_text(row, "symbol"))
				   ? ""
				   : function);
}

enum signal_kind reply_signal(const json_t *reply)
{
	int signal = signal_from_name(json_text(reply, "signal"));

	return signal < 0 ? SIGNAL_WAITS : signal;
}

const char *signal_quantity(const json_t *reply)
{
	const struct signal *signal = &signals[reply_signal(reply)];
	bool found = json_u64(reply, "samples") || json_array_size(json_object_get(reply, "rows"));

	return signal->measure && found ? json_text(reply, "event") : signal->quantity;
}

const char *signal_unit(const json_t *reply)
{
	return signals[reply_signal(reply)].rate_name;
}

const char *value_title(const json_t *reply)
{
	return unit_names[signals[reply_signal(reply)].unit].title;
}

struct figure value_field(const json_t *reply, const char *name)
{
	struct figure field;

	snprintf(field.text, sizeof(field.text), "%s%s%s", name, *name ? "_" : "",
		 unit_names[signals[reply_signal(reply)].unit].suffix);
	return field;
}

double reply_value(const json_t *reply, const json_t *row, const char *name)
{
	return json_double(row, value_field(reply, name).text);
}

struct figure format_reply_value(const json_t *reply, const json_t *row, const char *name)
{
	return format_value(signals[reply_signal(reply)].unit,
			    (uint64_t)llabs(json_i64(row, value_field(reply, name).text)));
}

struct figure format_rate(double rate)
{
	double size = fabs(rate);
	struct figure figure;

	snprintf(figure.text, sizeof(figure.text), "%.*f",
		 size >= 100		      ? 0
		 : size >= 0.095 || size == 0 ? 2
		 : size >= 0.00095	      ? 3
					      : 5,
		 rate);
	return figure;
}

static bool is_in_bytes(const json_t *reply)
{
	return signals[reply_signal(reply)].unit == UNIT_BYTES;
}

struct figure format_signal_rate(const json_t *reply, double rate)
{
	return is_in_bytes(reply) ? format_size((uint64_t)CLAMP(rate, 0, 1e18)) : format_rate(rate);
}

struct figure format_rate_with_unit(const json_t *reply, double rate)
{
	struct figure figure = format_signal_rate(reply, rate);
	size_t length = strlen(figure.text);

	snprintf(figure.text + length, sizeof(figure.text) - length, "%s%s",
		 is_in_bytes(reply) ? "/s" : " ", is_in_bytes(reply) ? "" : signal_unit(reply));
	return figure;
}

/* A run, a boost or the governor takes samples at another rate than the configured one. */
static void append_sampling(struct page *page, const json_t *reply)
{
	double configured = json_double(reply, "frequency"), ns = json_double(reply, "total_ns");
	double actual = ns > 0 ? json_double(reply, "samples") * NS_PER_SEC / ns : configured;
	bool differs = actual < 0.9 * configured || actual > 1.1 * configured;

	page_append(page, STYLE_PLAIN, " of %s at %s%.0f Hz", json_text(reply, "event"),
		    differs ? "about " : "", differs ? actual : configured);
}

void page_totals(struct page *page, const json_t *reply)
{
	enum signal_kind signal = reply_signal(reply);
	uint64_t count = json_u64(reply, "samples");
	double rate = signal_rate(signal, reply_value(reply, reply, "total"),
				  json_u64(reply, "observed_ns"));
	const char *things = signals[signal].count_title;

	/* "1 sample", "2 waits" */
	page_line(page, STYLE_PLAIN, "%s %c%.*s", format_count(count).text,
		  tolower((uint8_t)*things), (int)strlen(things + 1) - (count == 1), things + 1);
	if (signal == SIGNAL_CPU)
		append_sampling(page, reply);
	page_append(page, STYLE_PLAIN, ": %s %s%s, %s %s",
		    format_reply_value(reply, reply, "total").text,
		    signals[signal].unit == UNIT_EVENTS ? "" : "of ", signal_quantity(reply),
		    format_rate_with_unit(reply, rate).text,
		    signal == SIGNAL_CPU ? "used" : "on average");
}
