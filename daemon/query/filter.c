/* Matches rows against a query's filters. Each label set and each object is judged only once. */
#include "daemon/query/filter.h"

#include "daemon/query/query.h"
#include "lib/text.h"

enum verdict {
	JUDGED = 1,
	MATCHES = 2,
	SLOW = 4, /* Inside a call that passes "slower_than_ns". */
	IDLE = 8,
};

struct verdicts {
	VEC(uint8_t) of;
};

struct filter {
	json_t *spec; /* Holds what the rest points to. */
	const char *patterns[LABEL_COUNT], *more_patterns[LABEL_COUNT], *dso;
	const json_t *numbers[LABEL_COUNT];
	label_mask labels;
	uint64_t slower_than_ns;
	bool kernel, user, all;
	struct verdicts label_sets, objects;
};

enum field_type {
	FIELD_FLAG,
	FIELD_NUMBER,
	FIELD_NUMBERS,
	FIELD_TEXT,
	FIELD_LABELS,
	FIELD_ELSEWHERE, /* Part of a Query, but no filter. */
};

static const struct field {
	const char *name;
	enum field_type type;
	int label; /* Or -1. */
} fields[] = {
	{ "since_ns", FIELD_ELSEWHERE, -1 },
	{ "until_ns", FIELD_ELSEWHERE, -1 },
	{ "signal", FIELD_ELSEWHERE, -1 },
	{ "kernel", FIELD_FLAG, -1 },
	{ "user", FIELD_FLAG, -1 },
	{ "all", FIELD_FLAG, -1 },
	{ "dso", FIELD_TEXT, -1 },
	{ "slower_than_ns", FIELD_NUMBER, -1 },
	{ "labels", FIELD_LABELS, -1 },
	{ "pids", FIELD_NUMBERS, LABEL_PID },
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

static bool is_number(const json_t *value)
{
	return json_is_integer(value) && json_integer_value(value) >= 0;
}

static bool is_pattern(const json_t *value)
{
	return json_is_string(value) && json_string_length(value) < PATTERN_MAX;
}

static bool has_type(json_t *value, enum field_type type)
{
	const char *name;
	json_t *item;
	size_t i;

	switch (type) {
	case FIELD_FLAG:
		return json_is_boolean(value);
	case FIELD_NUMBER:
		return is_number(value);
	case FIELD_NUMBERS:
		json_array_foreach(value, i, item)
			if (!is_number(item))
				return false;
		return json_is_array(value);
	case FIELD_LABELS:
		json_object_foreach(value, name, item)
			if (!is_pattern(item))
				return false;
		return json_is_object(value);
	default:
		return is_pattern(value);
	}
}

static int unknown_name(const char *what, const struct nearest *nearest, struct error *error)
{
	if (nearest->best)
		return error_set(error, -EINVAL, "there is no %s '%.64s'; did you mean '%s'?", what,
				 nearest->typed, nearest->best);
	return error_set(error, -EINVAL, "there is no %s '%.64s'; see profctl(1)", what,
			 nearest->typed);
}

static int read_labels(struct filter *filter, json_t *labels, struct error *error)
{
	const char *name;
	json_t *value;

	json_object_foreach(labels, name, value) {
		struct nearest nearest = { .typed = name };
		int label = label_from_name(name);

		if (label < 0) {
			for (label = 0; label < LABEL_COUNT; label++)
				nearest_offer(&nearest, label_name(label));
			return unknown_name("label", &nearest, error);
		}
		filter->more_patterns[label] = json_string_value(value);
		filter->labels |= LABEL_BIT(label);
	}
	return 0;
}

static int read_field(struct filter *filter, const char *name, json_t *value, struct error *error)
{
	struct nearest nearest = { .typed = name };
	const struct field *field = fields;

	for (; !streq(field->name, name); field++) {
		nearest_offer(&nearest, field->name);
		if (field == &fields[ARRAY_SIZE(fields) - 1])
			return unknown_name("filter", &nearest, error);
	}
	if (field->type == FIELD_ELSEWHERE || json_is_null(value))
		return 0;
	if (!has_type(value, field->type))
		return error_set(error, -EINVAL,
				 "the filter '%s' has the wrong type or is too long", name);
	if (json_is_false(value))
		return 0;
	if (json_object_set(filter->spec, name, value) < 0)
		return -ENOMEM;
	if (field->type == FIELD_LABELS)
		return read_labels(filter, value, error);
	if (field->label < 0)
		return 0;
	filter->labels |= LABEL_BIT(field->label);
	if (field->type == FIELD_TEXT)
		filter->patterns[field->label] = json_string_value(value);
	else
		filter->numbers[field->label] = value;
	return 0;
}

void filter_free(struct filter *filter)
{
	if (!filter)
		return;
	json_decref(filter->spec);
	vec_free(&filter->label_sets.of);
	vec_free(&filter->objects.of);
	free(filter);
}

DEFINE_CLEANUP(struct filter *, filter_free)

int filter_new(const json_t *spec, struct filter **ret, struct error *error)
{
	__cleanup(filter_freep) struct filter *filter = calloc(1, sizeof(*filter));
	const char *name;
	json_t *value;

	if (!filter)
		return -ENOMEM;
	filter->spec = json_object();
	if (!filter->spec)
		return -ENOMEM;
	json_object_foreach((json_t *)spec, name, value) {
		int r = read_field(filter, name, value, error);

		if (r < 0)
			return r;
	}
	filter->kernel = json_flag(spec, "kernel");
	filter->user = json_flag(spec, "user");
	filter->all = json_flag(spec, "all");
	filter->dso = json_string_value(json_object_get(filter->spec, "dso"));
	filter->slower_than_ns = json_u64(spec, "slower_than_ns");
	if (filter->kernel && filter->user)
		return error_set(
			error, -EINVAL,
			"--kernel and --user exclude each other; give neither to see both");
	*ret = TAKE(filter);
	return 0;
}

json_t *filter_json(const struct filter *filter)
{
	return filter->spec;
}

static bool number_matches(const json_t *wanted, const char *text)
{
	json_int_t number = strtoll(text, NULL, 10);
	json_t *item;
	size_t i;

	if (!*text)
		return false;
	json_array_foreach(wanted, i, item)
		if (json_integer_value(item) == number)
			return true;
	return json_is_integer(wanted) && json_integer_value(wanted) == number;
}

static bool labels_match(const struct filter *filter, const struct dict *dict, uint32_t labels)
{
	for (label_mask left = filter->labels; left; left &= left - 1) {
		enum label label = __builtin_ctzll(left);
		const char *text = dict_label(dict, labels, label);

		if (filter->numbers[label] && !number_matches(filter->numbers[label], text))
			return false;
		if (filter->more_patterns[label] &&
		    !glob_matches(filter->more_patterns[label], text))
			return false;
		if (filter->patterns[label] &&
		    !label_matches(dict, labels, label, filter->patterns[label]))
			return false;
	}
	return true;
}

bool filter_suggest(const struct filter *filter, const struct dict *dict, const char **ret_option,
		    const char **ret_name)
{
	static const enum label named[] = { LABEL_COMM, LABEL_THREAD,	 LABEL_CGROUP,
					    LABEL_UNIT, LABEL_CONTAINER, LABEL_DURING };

	*ret_option = "dso";
	*ret_name = filter->dso ? nearest_dso(dict, filter->dso) : NULL;
	for (size_t i = 0; i < ARRAY_SIZE(named) && !*ret_name; i++) {
		*ret_option = label_name(named[i]);
		if (filter->patterns[named[i]])
			*ret_name = nearest_label(dict, named[i], filter->patterns[named[i]]);
	}
	return *ret_name;
}

bool query_match_bucket(const struct query *query, uint32_t bucket)
{
	return bucket_is_slow(bucket, query->filter->slower_than_ns);
}

/* Whether the call named by "during", or without that any call, was slow enough. */
static bool inside_slow_call(const struct query *query, uint32_t labels)
{
	const char *pattern = query->filter->patterns[LABEL_DURING];
	const char *name = dict_label(query->dict, labels, LABEL_DURING);
	const char *bucket = dict_label(query->dict, labels, LABEL_DURING_BUCKETS);

	while (*name && *bucket) {
		const char *name_end = strchrnul(name, LABEL_SEPARATOR);
		const char *bucket_end = strchrnul(bucket, LABEL_SEPARATOR);

		if ((!pattern || piece_matches(pattern, name, (size_t)(name_end - name))) &&
		    query_match_bucket(query, (uint32_t)strtoul(bucket, NULL, 10)))
			return true;
		name = name_end + !!*name_end;
		bucket = bucket_end + !!*bucket_end;
	}
	return false;
}

static uint8_t judge_labels(const struct query *query, uint32_t labels)
{
	const struct labels *set = dict_labels(query->dict, labels);
	uint8_t verdict = MATCHES;

	if (!labels_match(query->filter, query->dict, labels))
		return 0;
	if (!query->filter->slower_than_ns || inside_slow_call(query, labels))
		verdict |= SLOW;
	if (set->value[LABEL_IDLE] && !set->value[LABEL_DURING])
		verdict |= IDLE;
	return verdict;
}

static uint8_t judge_object(const struct query *query, uint32_t object)
{
	return object_matches(query->dict, object, query->filter->dso) ? MATCHES : 0;
}

static inline uint8_t verdict_on(const struct query *query, struct verdicts *cache, uint32_t id,
				 uint8_t (*judge)(const struct query *, uint32_t))
{
	while (cache->of.count <= id)
		if (vec_push(&cache->of, 0) < 0)
			return judge(query, id);
	if (!cache->of.items[id])
		cache->of.items[id] = JUDGED | judge(query, id);
	return cache->of.items[id];
}

bool query_match_labels(struct query *query, uint32_t labels)
{
	return verdict_on(query, &query->filter->label_sets, labels, judge_labels) & MATCHES;
}

bool query_in_kernel(const struct query *query, const struct sample *sample)
{
	const struct frame *leaf = dict_frame(query->dict, sample_leaf(query->dict, sample));
	enum object_kind kind = dict_object(query->dict, leaf->object)->kind;
	const char *context;

	if (kind != OBJECT_PSEUDO)
		return kind == OBJECT_KERNEL;
	context = dict_label(query->dict, sample->labels, LABEL_CONTEXT);
	return *context && !streq(context, "user");
}

static bool dso_matches(struct query *query, uint32_t frame)
{
	return !query->filter->dso ||
	       verdict_on(query, &query->filter->objects, dict_frame(query->dict, frame)->object,
			  judge_object) &
		       MATCHES;
}

bool query_match_frame(struct query *query, uint32_t frame)
{
	return (!query->filter->kernel || dict_frame_is_kernel(query->dict, frame)) &&
	       dso_matches(query, frame);
}

bool query_match_sample(struct query *query, enum signal_kind signal, const struct sample *sample)
{
	struct filter *filter = query->filter;
	uint8_t verdict = verdict_on(query, &filter->label_sets, sample->labels, judge_labels);

	if (!(verdict & SLOW))
		return false;
	if ((filter->kernel || filter->user) && query_in_kernel(query, sample) != filter->kernel)
		return false;
	if (filter->dso && !dso_matches(query, sample_leaf(query->dict, sample)))
		return false;
	if (signal != SIGNAL_WAITS || !(verdict & IDLE) || filter->all)
		return true;
	query->seen.hidden_ns += sample->value;
	return false;
}

label_mask query_filtered_labels(const struct query *query)
{
	const label_mask slow = LABEL_BIT(LABEL_DURING) | LABEL_BIT(LABEL_DURING_BUCKETS);

	return query->filter->labels | (query->filter->slower_than_ns ? slow : 0);
}

void query_show_idle(struct query *query)
{
	query->filter->all = true;
}
