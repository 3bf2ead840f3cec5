#include "daemon/totals/tally.h"

int tally_init(struct tally *tally)
{
	*tally = (struct tally){ PTHREAD_MUTEX_INITIALIZER, interval_new(), json_array() };
	return tally->sums && tally->notices ? 0 : -ENOMEM;
}

void tally_done(struct tally *tally)
{
	interval_free(tally->sums);
	json_decref(tally->notices);
}

void tally_add(struct tally *tally, const struct interval *interval)
{
	pthread_mutex_lock(&tally->lock);
	json_array_clear(tally->notices);
	vec_foreach(counter, &interval->counters) {
		const char *topic = dict_string(interval->dict, counter->topic);
		const char *name = dict_string(interval->dict, counter->name);

		if (counter->kind == COUNTER_LOSS || counter->kind == COUNTER_TALLY)
			interval_count(tally->sums, counter->kind, topic, name, counter->value);
		else if (counter->kind == COUNTER_NOTICE)
			json_push(tally->notices,
				  json_pack("{ss ss}", "topic", topic, "text", name));
	}
	pthread_mutex_unlock(&tally->lock);
}

static int put_counter(const struct dict *dict, const struct counter *counter, json_t *lost,
		       json_t *tallies)
{
	const char *topic = dict_string(dict, counter->topic);
	const char *name = dict_string(dict, counter->name);
	char cause[256];

	if (counter->kind == COUNTER_LOSS) {
		snprintf(cause, sizeof(cause), "%s.%s", topic, name);
		return json_put(lost, cause, json_integer((json_int_t)counter->value));
	}
	if (!json_object_get(tallies, topic) && json_put(tallies, topic, json_object()) < 0)
		return -ENOMEM;
	return json_put(json_object_get(tallies, topic), name,
			json_integer((json_int_t)counter->value));
}

int tally_status(struct tally *tally, json_t *status)
{
	json_auto_t *lost = json_object(), *tallies = json_object();
	int r;

	pthread_mutex_lock(&tally->lock);
	r = json_put(status, "notices", json_deep_copy(tally->notices));
	vec_foreach(counter, &tally->sums->counters)
		if (r == 0)
			r = put_counter(tally->sums->dict, counter, lost, tallies);
	pthread_mutex_unlock(&tally->lock);
	if (r == 0)
		r = json_put(status, "lost", TAKE(lost));
	return r < 0 ? r : json_put(status, "tallies", TAKE(tallies));
}
