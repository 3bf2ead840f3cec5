#include "daemon/server/parameters.h"

#include "lib/runid.h"

#define RUN_MARGIN_NS (2 * NS_PER_SEC)

enum field_type {
	FIELD_FLAG,
	FIELD_NUMBER,
	FIELD_NUMBERS,
	FIELD_TEXT,
	FIELD_LABELS,
};

static const struct query_field {
	const char *name;
	enum field_type type;
	int label; /* Or -1. */
} fields[] = {
	{ "since_ns", FIELD_NUMBER, -1 },
	{ "until_ns", FIELD_NUMBER, -1 },
	{ "signal", FIELD_TEXT, -1 },
	{ "kernel", FIELD_FLAG, -1 },
	{ "user", FIELD_FLAG, -1 },
	{ "all", FIELD_FLAG, -1 },
	{ "native", FIELD_FLAG, -1 },
	{ "no_inline", FIELD_FLAG, -1 },
	{ "dso", FIELD_TEXT, -1 },
	{ "slower_than_ns", FIELD_NUMBER, -1 },
	{ "labels", FIELD_LABELS, -1 },
	{ "pids", FIELD_NUMBERS, LABEL_PID },
	{ "tids", FIELD_NUMBERS, LABEL_TID },
	{ "under", FIELD_NUMBER, -1 },
	{ "cpus", FIELD_NUMBERS, LABEL_CPU },
	{ "uid", FIELD_NUMBER, LABEL_UID },
	{ "comm", FIELD_TEXT, LABEL_COMM },
	{ "thread", FIELD_TEXT, LABEL_THREAD },
	{ "cgroup", FIELD_TEXT, LABEL_CGROUP },
	{ "unit", FIELD_TEXT, LABEL_UNIT },
	{ "container", FIELD_TEXT, LABEL_CONTAINER },
	{ "run", FIELD_TEXT, LABEL_RUN },
	{ "context", FIELD_TEXT, LABEL_CONTEXT },
	{ "during", FIELD_TEXT, LABEL_DURING },
};

static bool has_type(json_t *value, enum field_type type)
{
	const char *name;
	json_t *item;
	size_t i;

	switch (type) {
	case FIELD_FLAG:
		return json_is_boolean(value);
	case FIELD_NUMBER:
		return json_is_integer(value) && json_integer_value(value) >= 0;
	case FIELD_NUMBERS:
		json_array_foreach(value, i, item)
			if (!has_type(item, FIELD_NUMBER))
				return false;
		return json_is_array(value);
	case FIELD_LABELS:
		json_object_foreach(value, name, item)
			if (!has_type(item, FIELD_TEXT))
				return false;
		return json_is_object(value);
	default:
		return json_is_string(value) && json_string_length(value) < PATTERN_MAX;
	}
}

static int refuse_name(const char *what, const struct nearest *nearest, const char *advice,
		       struct error *error)
{
	if (nearest->best)
		return error_set(error, -EINVAL, "there is no %s '%.64s'; did you mean '%s'?", what,
				 nearest->typed, nearest->best);
	return error_set(error, -EINVAL, "there is no %s '%.64s'; %s", what, nearest->typed,
			 advice);
}

/* The key with this name, among those allowed. */
static int find_key(const char *what, const char *name, label_mask allowed, struct error *error)
{
	struct nearest nearest = { .typed = name };
	char all[400] = "choose from";

	for (int key = 0; key < KEY_COUNT; key++) {
		if (!(allowed & LABEL_BIT(key)))
			continue;
		if (streq(key_name(key), name))
			return key;
		nearest_offer(&nearest, key_name(key));
		snprintf(all + strlen(all), sizeof(all) - strlen(all), "%s %s",
			 allowed & (LABEL_BIT(key) - 1) ? "," : "", key_name(key));
	}
	return refuse_name(what, &nearest, all, error);
}

int read_choice(const json_t *object, const char *name, const char *const *words,
		struct error *error)
{
	for (int i = 0; words[i]; i++)
		if (!parameter(object, name) || streq(words[i], json_text(object, name)))
			return i;
	return error_set(error, -EINVAL, "'%s' cannot be '%.64s'; see the command's --help", name,
			 json_text(object, name));
}

int read_keys(const json_t *object, const char *name, label_mask allowed, label_mask *ret,
	      struct error *error)
{
	const json_t *list = parameter(object, name), *item;
	size_t i;

	if (list && !json_is_array(list))
		return error_set(error, -EINVAL, "'%s' must be a list of keys", name);
	*ret = 0;
	json_array_foreach(list, i, item) {
		int key = find_key("key", json_string_value(item) ?: "", allowed, error);

		if (key < 0)
			return key;
		*ret |= LABEL_BIT(key);
	}
	return 0;
}

/* Reads a list of numbers, or a single one. */
static int read_numbers(struct pool *pool, const json_t *value, struct number_list *ret)
{
	size_t count = json_is_array(value) ? json_array_size(value) : 1;
	int64_t *items = pool_alloc(pool, count, sizeof(*items));

	for (size_t i = 0; items && i < count; i++)
		items[i] = json_integer_value(json_array_get(value, i) ?: value);
	*ret = (struct number_list){ items, count };
	return items ? 0 : -ENOMEM;
}

/* Checks any field of a Query, and reads one that filters by a label. */
static int read_field(struct query *query, const char *name, json_t *value, struct error *error)
{
	struct nearest nearest = { .typed = name };
	const struct query_field *field = fields;
	const char *label_text;
	json_t *glob;

	for (; !streq(field->name, name); field++) {
		nearest_offer(&nearest, field->name);
		if (field == &fields[ARRAY_SIZE(fields) - 1])
			return refuse_name("filter", &nearest, "see profctl(1)", error);
	}
	if (json_is_null(value))
		return 0;
	if (!has_type(value, field->type))
		return error_set(error, -EINVAL,
				 "'%s' has the wrong type, is negative or is too long", name);
	json_object_foreach(value, label_text, glob) {
		int label = find_key("label", label_text, ALL_LABELS, error);

		if (label < 0)
			return label;
		query->filter.globs[label] = json_string_value(glob);
	}
	if (field->label >= 0 && field->type != FIELD_TEXT)
		return read_numbers(query->pool, value, &query->filter.numbers[field->label]);
	if (field->label >= 0)
		query->filter.patterns[field->label] = json_string_value(value);
	return 0;
}

static int read_window(const json_t *spec, struct query *query, struct error *error)
{
	uint64_t run;

	query->since_given = parameter(spec, "since_ns");
	query->until_given = parameter(spec, "until_ns");
	if (query->until_given)
		query->until_ns = json_i64(spec, "until_ns");
	if (query->since_given)
		query->since_ns = json_i64(spec, "since_ns");
	else if (parse_u64(json_text(spec, "run"), &run) == 0 && run <= RUN_ID_COUNT)
		/* A run's id tells when it began. */
		query->since_ns =
			MAX(run_started_ns((uint32_t)run, query->until_ns) - RUN_MARGIN_NS, 0);
	if (query->since_given && query->until_given && query->since_ns >= query->until_ns)
		return error_set(
			error, -EINVAL,
			"the window ends before it begins; --since must be earlier than --until");
	query->until_ns = MAX(query->since_ns, query->until_ns);
	return 0;
}

int read_query(const json_t *spec, struct query *query, struct error *error)
{
	struct nearest nearest = { .typed = json_text(spec, "signal") };
	int signal = parameter(spec, "signal") ? signal_from_name(nearest.typed) : SIGNAL_CPU;
	const char *name;
	json_t *value;

	if (spec && !json_is_null(spec) && !json_is_object(spec))
		return error_set(error, -EINVAL, "a query must be an object");
	query->filter = (struct filter){
		.dso = json_string_value(parameter(spec, "dso")),
		.under = (uint32_t)MIN(json_u64(spec, "under"), UINT32_MAX),
		.slower_than_ns = json_u64(spec, "slower_than_ns"),
		.kernel = json_flag(spec, "kernel"),
		.user = json_flag(spec, "user"),
		.all = json_flag(spec, "all"),
		.native = json_flag(spec, "native"),
		.no_inline = json_flag(spec, "no_inline"),
	};
	json_object_foreach((json_t *)spec, name, value) {
		int r = read_field(query, name, value, error);

		if (r < 0)
			return r;
	}
	if (parameter(spec, "under") && !query->filter.under)
		return error_set(error, -EINVAL, "there is no process 0; --under takes a pid");
	if (query->filter.kernel && query->filter.user)
		return error_set(
			error, -EINVAL,
			"--kernel and --user exclude each other; give neither to see both");
	for (int known = 0; known < SIGNAL_COUNT; known++)
		nearest_offer(&nearest, signal_name(known));
	if (signal < 0)
		return refuse_name("signal", &nearest, "see profctl(1)", error);
	query->signal = signal;
	return read_window(spec, query, error);
}
