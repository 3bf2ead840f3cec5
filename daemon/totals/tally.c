#include "daemon/totals/tally.h"

void tally_add(struct interval *sums, const struct interval *interval)
{
	size_t kept = 0;

	vec_foreach(counter, &sums->counters)
		if (counter->kind != COUNTER_NOTICE)
			sums->counters.items[kept++] = *counter;
	sums->counters.count = kept;
	vec_foreach(counter, &interval->counters)
		if (counter->kind != COUNTER_PROBE && counter->kind != COUNTER_COST)
			interval_count(sums, counter->kind,
				       dict_string(interval->dict, counter->topic),
				       dict_string(interval->dict, counter->name), counter->value);
}

static int put_counter(const struct dict *dict, const struct counter *counter, json_t *fields)
{
	const char *topic = dict_string(dict, counter->topic);
	const char *name = dict_string(dict, counter->name);
	json_t *tallies = json_object_get(fields, "tallies");
	char cause[256];

	if (counter->kind == COUNTER_NOTICE)
		return json_push(json_object_get(fields, "notices"),
				 json_pack("{ss ss}", "topic", topic, "text", name));
	if (counter->kind == COUNTER_LOSS) {
		snprintf(cause, sizeof(cause), "%s.%s", topic, name);
		return json_put(json_object_get(fields, "lost"), cause,
				json_integer((json_int_t)counter->value));
	}
	if (!json_object_get(tallies, topic) && json_put(tallies, topic, json_object()) < 0)
		return -ENOMEM;
	return json_put(json_object_get(tallies, topic), name,
			json_integer((json_int_t)counter->value));
}

int tally_status(const struct interval *sums, json_t *status)
{
	json_auto_t *fields = json_pack("{s[] s{} s{}}", "notices", "lost", "tallies");

	vec_foreach(counter, &sums->counters)
		if (put_counter(sums->dict, counter, fields) < 0)
			return -ENOMEM;
	return json_object_update(status, fields) < 0 ? -ENOMEM : 0;
}
